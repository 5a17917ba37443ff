"""The fields that tokwatch reads in Claude Code's transcripts and stream-json logs. Format changes land here.

Long text stays `Raw`, and is decoded only where it is needed.
"""

from msgspec import Raw, Struct, field

from tokwatch.core.sources.records import ABSENT, Count, Decoder, is_list


class CacheWritesByTtl(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class ServerToolUsage(Struct, gc=False):
    web_search_requests: Count | None = None


class TokenCounts(Struct, gc=False):
    input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_creation: CacheWritesByTtl | None = None
    server_tool_use: ServerToolUsage | None = None


class Iteration(TokenCounts, gc=False):
    """One of the requests that the API made for a single reply."""

    type: str | None = None
    model: str | None = None


class ApiUsage(TokenCounts, gc=False):
    speed: str | None = None
    inference_geo: str | None = None
    iterations: list[Iteration] | None = None


class Block(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Raw = ABSENT
    text: Raw = ABSENT
    thinking: Raw = ABSENT
    tool_use_id: str = ""
    content: Raw = ABSENT
    is_error: bool | None = None


class CacheMiss(Struct, gc=False):
    type: str = ""


class CacheDiagnostics(Struct, gc=False):
    cache_miss_reason: CacheMiss | None = None


class Message(Struct, gc=False):
    model: str | None = None
    id: str | None = None
    content: list[Block] | str | None = None
    stop_reason: str | None = None
    usage: ApiUsage | None = None
    diagnostics: CacheDiagnostics | None = None


class MessageOrigin(Struct):
    kind: str = ""


class Attachment(Struct, gc=False, rename="camel"):
    type: str = ""
    content: Raw = ABSENT
    prompt: Raw = ABSENT
    origin: MessageOrigin | None = None
    is_meta: bool | None = None
    message: Raw = ABSENT
    system_prompt: Raw = ABSENT
    tools: Raw = ABSENT
    files: Raw = ABSENT
    added_lines: Raw = ABSENT
    added_blocks: Raw = ABSENT
    path: Raw = ABSENT
    filename: Raw = ABSENT
    snippet: Raw = ABSENT
    skills: Raw = ABSENT
    text: Raw = ABSENT
    stdout: Raw = ABSENT  # of a hook
    sent: Raw = ABSENT
    came: Raw = ABSENT


class ForkedFrom(Struct, gc=False, rename="camel"):
    session_id: str = ""
    message_uuid: str = ""


class ModelUsage(Struct, rename="camel"):
    input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    one_hour_tokens: Count = field(default=0, name="cacheCreationEphemeral1hInputTokens")
    cache_read_input_tokens: Count = 0
    output_tokens: Count = 0
    web_search_requests: Count = 0


class AgentToolResult(Struct, rename="camel"):
    status: str = "completed"
    agent_id: str = ""
    teammate: str = field(default="", name="teammate_id")


class LimitWindow(Struct, rename="camel"):
    utilization: float | None = None
    resets_at: Count = 0


class RateLimit(LimitWindow, rename="camel"):
    status: str = ""
    rate_limit_type: str = ""
    unified_windows: dict[str, LimitWindow] = {}


class Record(Struct, gc=False, rename="camel"):
    """One line of a transcript or a headless log, of any type."""

    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    message: Message | None = None
    attachment: Attachment | None = None
    request_id: str | None = None
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    timestamp: str | None = None
    effort: str | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    forked_from: ForkedFrom | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    spawner: str | None = field(default=None, name="parent_tool_use_id")  # in a headless log
    cwd: str = ""
    version: str = ""
    team_name: str = ""
    agent_name: str = ""
    # In a transcript this is the session before the last /clear. Only a headless log lacks `sessionId`.
    headless_session: str = field(default="", name="session_id")
    ai_title: str = ""
    custom_title: str = ""
    relocated_cwd: str = ""
    operation: str = ""
    content: Raw = ABSENT
    origin: MessageOrigin | None = None
    turn_origin: str = ""
    fired_task: str = field(default="", name="taskId")  # a timer's, as are the next two
    cron: str = ""
    prompt: Raw = ABSENT
    tool_use_result: Raw = ABSENT
    headless_tool_result: Raw = field(default=ABSENT, name="tool_use_result")
    tool_denial_kind: str = ""
    tool_call_ended: Raw = ABSENT
    is_api_error_message: bool = False
    error: Raw = ABSENT
    quota_limits: RateLimit | None = None
    rate_limit: RateLimit | None = field(default=None, name="rate_limit_info")
    written_at: str = field(default="", name="written_at")
    start_time: Count = 0
    total_duration: Count = 0
    model_usage: dict[str, ModelUsage] | None = None
    result: Raw = ABSENT
    is_error: bool = field(default=False, name="is_error")
    duration: Count = field(default=0, name="duration_ms")
    use_id: str = field(default="", name="tool_use_id")
    task_id: str = field(default="", name="task_id")
    status: Raw = ABSENT
    shape: Raw = ABSENT
    rendered: Raw = ABSENT

    @property
    def session(self) -> str:
        return self.session_id or self.headless_session


class CallingAgent(Struct, rename="camel"):
    agent_id: str = ""


class CompactionCaller(Struct):
    runs: list[CallingAgent] = []


class OutputConfig(Struct):
    effort: str = ""


class CompactionRequest(Struct):
    model: str = ""
    output_config: OutputConfig | None = None
    caller: CompactionCaller | None = field(default=None, name="from")


class CompactionReply(Struct, rename="camel"):
    request_id: str = ""
    usage: ApiUsage | None = None


_RECORD_KEYS = ("sessionId", "session_id", "uuid")
_UNUSED = (b'{"type":"api-request-blob",', b'{"type":"api-request",')  # up to a quarter of a transcript
RECORD = Decoder(Record, _RECORD_KEYS, _UNUSED)
TOOL_DETAILS = Decoder(AgentToolResult)
SIDE_REQUEST, SIDE_REPLY = Decoder(CompactionRequest), Decoder(CompactionReply)
_TEXT = Decoder(str)
_BLOCKS = Decoder(list[Block])


def text_of(content: Raw | str | list[Block] | None) -> str:
    """The words in a string or in a list of blocks."""
    if isinstance(content, Raw):
        content = _BLOCKS.one(content) if is_list(content) else _TEXT.one(content)
    if isinstance(content, list):
        return "\n".join(_TEXT.one(block.text) or "" for block in content if block.type == "text")
    return content or ""
