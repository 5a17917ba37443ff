"""What a transcript record can mean, in tokwatch's own terms."""

from typing import Literal, NamedTuple

Ending = Literal["done", "failed", "stopped"]
ToolKind = Literal["edit", "shell-edit", "dispatch", "poll", "question", "quick", "other"]

# input, cache write, the part of it kept for an hour, cache read, output, context, web searches
Usage = tuple[int, int, int, int, int, int, int]


class Label(NamedTuple):
    """What many calls in a row have in common."""

    model: str
    effort: str
    fast: bool
    regional: bool
    session: str  # the session that made the call, where the record tells
    path: str = ""


class ToolUse(NamedTuple):
    id: str
    name: str
    kind: ToolKind
    subject: str
    signature: int  # equal for equal calls


class Reply(NamedTuple):
    """One line of a model call. A call has a line for each content block."""

    id: str
    label: Label
    usage: Usage
    tools: list[ToolUse]
    ends_turn: bool
    filed_under: str  # the session id on the line, which a fork rewrites


class UnreadableReply(NamedTuple):
    id: str


class Dispatch(NamedTuple):
    use_id: str
    description: str
    agent_type: str
    names_model: bool
    prompt_key: int


class Launched(NamedTuple):
    use_id: str
    agent_id: str


class ToolResult(NamedTuple):
    use_id: str
    ending: Ending | None  # if the tool was a dispatch; None for an agent that goes on in the background
    text: str


class Prompt(NamedTuple):
    text: str
    key: int


class AgentReport(NamedTuple):
    agent_id: str
    ending: Ending
    queued: bool = False  # rather than put before the model
    size: int = 0  # characters


class Ended(NamedTuple):
    """The agent's own word on how its turn ended."""

    ending: Ending
    reason: str = ""


class Invoked(NamedTuple):
    """A skill or a slash command."""

    name: str
    record_id: str
    starts_turn: bool = False


class Compacted(NamedTuple):
    pass


class Exited(NamedTuple):
    pass


class Titled(NamedTuple):
    title: str
    by_user: bool


class Moved(NamedTuple):
    cwd: str


class SideRequest(NamedTuple):
    """The first half of a logged compaction call."""

    agent_id: str
    label: Label


class SideReply(NamedTuple):
    id: str
    usage: Usage
    fast: bool
    regional: bool


class RunResult(NamedTuple):
    """A `result` event of a headless log. Its usage is cumulative over the whole process."""

    session: str
    text: str
    failed: bool
    duration: int
    usage_by_model: dict[str, Usage]


Event = (
    Reply
    | UnreadableReply
    | Dispatch
    | Launched
    | ToolResult
    | Prompt
    | AgentReport
    | Ended
    | Invoked
    | Compacted
    | Exited
    | Titled
    | Moved
    | SideRequest
    | SideReply
    | RunResult
)
