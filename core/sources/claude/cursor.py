"""The saved state that lets the reading of a transcript resume where it stopped."""

from msgspec import Struct, field

from tokwatch.core.model import events
from tokwatch.core.model.calls import CallInfo
from tokwatch.core.sources.claude import calls
from tokwatch.core.sources.jsonl import Position


class CompactionCall(Struct, array_like=True):
    agent: str
    label: CallInfo


class Cursor(Struct, array_like=True):
    """What the reader remembers of earlier lines, so that it can go on where it stopped."""

    position: Position = field(default_factory=Position)
    is_opened: bool = False
    awaits_a_time: bool = True  # at the start, and after the client's total
    has_replies: bool = False
    session: str = ""  # on the latest reply
    prompts: int = 0
    first_command: events.SkillInvoked | None = None  # looks like the client's own, unless the model answers it
    prompted: set[str] = set()  # agents
    compacted: int = 0
    copies_next_reply: bool = False
    last_lines: dict[str, calls.ReplyLine] = {}
    dispatches: set[str] = set()  # tool calls that await their result, as do the next two
    checks: set[str] = set()
    new_to_dos: set[str] = set()
    timer_requests: dict[str, events.TimerSet] = {}  # by the tool call, until its result comes
    timer_fired: int = 0  # when, if its prompt is still to come
    threads: dict[str, str] = {}  # record id to inline agent
    side_calls: dict[str, CompactionCall] = {}  # by the id of any record of the call
