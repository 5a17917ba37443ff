"""The JSON in OpenCode's rows. One set of structs fits both 1.x and 2.x."""

from msgspec import Raw, Struct, field

from tokwatch.core.sources.records import ABSENT, Count, Decoder


class CacheTokens(Struct, frozen=True, gc=False):
    read: Count = 0
    write: Count = 0


class Tokens(Struct, frozen=True, gc=False):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    total: Count = 0
    cache: CacheTokens = CacheTokens()


class Timestamps(Struct, frozen=True, gc=False):
    created: Count = 0
    streamed: Count = 0
    completed: Count = 0
    start: Count = 0  # 1.x's parts have `start` and `end`
    end: Count = 0


class TextBlock(Struct, frozen=True, gc=False):
    text: str = ""


class ErrorDetails(Struct, frozen=True, gc=False):
    message: str = ""


class Error(Struct, frozen=True, gc=False):
    """An API or tool error, without the response's headers and body, which may hold secrets."""

    name: str = ""
    type: str = ""
    message: str = ""
    data: ErrorDetails = ErrorDetails()

    @property
    def words(self) -> str:
        return self.message or self.data.message

    @property
    def is_abort(self) -> bool:
        return self.name == "MessageAbortedError" or self.type == "aborted"


class ToolDetails(Struct, frozen=True, gc=False):
    child_v1: str = field(default="", name="sessionId")
    child_v2: str = field(default="", name="sessionID")
    exit: int | None = None
    interrupted: bool = False


class ToolState(Struct, frozen=True, gc=False):
    status: str = ""
    input: Raw = ABSENT
    output: str = ""
    content: list[TextBlock] = []
    error: Error | str | None = None
    metadata: ToolDetails = ToolDetails()
    time: Timestamps = Timestamps()

    @property
    def result(self) -> str:
        error = self.error.words if isinstance(self.error, Error) else self.error
        return error or self.output or "\n".join(each.text for each in self.content)


class MessagePart(Struct, frozen=True, gc=False):
    type: str = ""
    text: str = ""
    synthetic: bool = False
    ignored: bool = False  # shown to the user, and not sent to the model
    time: Timestamps = Timestamps()
    tool: str = ""
    name: str = ""
    call_id: str = field(default="", name="callID")
    id: str = ""
    state: ToolState = ToolState()
    tokens: Tokens | None = None
    cost: float = 0

    @property
    def tool_name(self) -> str:
        return self.tool or self.name

    @property
    def use_id(self) -> str:
        return self.call_id or self.id


class Model(Struct, frozen=True, gc=False):
    id: str = ""
    variant: str = ""


class Message(Struct, gc=False):
    role: str = ""  # in 2.x, the row's type
    time: Timestamps = Timestamps()
    agent: str = ""
    model_id: str = field(default="", name="modelID")
    provider: str = field(default="", name="providerID")  # in 1.x
    model: Model = Model()
    variant: str = ""
    tokens: Tokens | None = None
    cost: float = 0
    finish: str = ""
    error: Error | None = None
    summary: Raw = ABSENT  # `true` marks a compaction
    outcome: str = ""
    status: str = ""
    text: str = ""
    content: list[MessagePart] = []

    @property
    def is_compaction(self) -> bool:
        return self.role == "compaction" or (self.role == "assistant" and self.summary == Raw(b"true"))

    @property
    def is_finished(self) -> bool:
        return bool(self.time.completed) or self.status in ("completed", "failed")

    @property
    def ends_turn(self) -> bool:
        """Whether this reply ends the agent's work. One that calls a tool does not, even if it says "stop"."""
        has_tools = any(part.type == "tool" for part in self.content)
        return self.is_finished and self.finish not in ("", "tool-calls", "unknown") and not has_tools

    @property
    def texts(self) -> list[MessagePart]:
        return [part for part in self.content if part.type == "text" and not part.ignored]

    @property
    def words(self) -> str:
        """The message's text. Parts that OpenCode added by itself are left out, unless there are no others."""
        typed = [part for part in self.texts if not part.synthetic]
        return self.text or "\n\n".join(part.text for part in typed or self.texts)


MESSAGE, PART, STRING = Decoder(Message), Decoder(MessagePart), Decoder(str)
