"""The saved state that lets the reading of a Codex transcript (a rollout) resume where it stopped."""

from msgspec import Struct, field

from tokwatch.core.model.events import AgentFacts, Reading
from tokwatch.core.sources.actions import Action
from tokwatch.core.sources.codex.records import Tokens
from tokwatch.core.sources.jsonl import Position


class PendingToolCall(Struct, array_like=True):
    """A tool call that awaits its result."""

    id: str
    actions: list[Action]


class BackgroundCommand(Struct, array_like=True):
    """A command or script that kept running in the background after its tool call returned."""

    call: PendingToolCall
    has_ended: bool = False  # the model may still poll it


class Cursor(Struct, array_like=True):
    """What the reader remembers of earlier lines, so that it can go on where it stopped."""

    position: Position = field(default_factory=Position)
    thread: str = ""
    cwd: str = ""
    origin: str = ""  # the first thread of a family of forks
    first_own_ordinal: int = 0  # no line from here on is a copy. A migration sets it to the end of the file.
    may_copy: bool = False  # true for a fork until its first own turn
    is_copying: bool = False
    dates_turns: bool = False  # its client is known to give turns ids that tell their time
    inherits_count: bool = False  # its first `token_count` may repeat the last one of another file
    nicknamed: AgentFacts | None = None  # a subagent that has only a nickname, until its first prompt
    turn: str = ""
    model: str = ""
    effort: str = ""
    tier: str = ""  # the service tier
    has_records: bool = False  # its client writes a `token_usage_record`, so `token_count` only repeats it
    total: Tokens | None = None  # the running sum in the last `token_count`
    awaits_usage: bool = False  # the model has replied since the last call was counted
    used_a_tool: bool = False  # in that reply
    plain_reply: str = ""  # the id of this task's last call if it used no tool: it may have been a compaction
    in_task: bool = False
    has_failed: bool = False  # since the last call or the start of this task
    task_prompt: int | None = None  # the key of the latest prompt in this task
    is_prompted: bool = False
    system_prompt_size: int = 0
    instructions_size: int = 0  # of the client's other instructions so far
    readings: dict[str, Reading] = {}  # the latest, by limit window
    children: dict[str, str] = {}  # thread ids by agent path
    spawns: set[str] = set()  # the ids of `spawn_agent` calls that await their result
    open: dict[str, PendingToolCall] = {}  # by tool call
    background: dict[str, BackgroundCommand] = {}  # by the id that they are polled with
    command_failed: bool = False  # since the last tool result, as are the next two
    patched: set[str] = set()  # files
    mcp_failures: set[str] = set()  # the ids of calls, or the names of tools that a script called
