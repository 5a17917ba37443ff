"""What an agent has been doing with its tools: its latest calls, the files it edited, and what it keeps repeating."""

from copy import deepcopy

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model.events import ToolEnded, ToolStarted
from tokwatch.core.model.snapshot import Streak, ToolCall

RECENT_CALLS = 30
_WRITES_RECALLED = 8


class Step(Struct, array_like=True, gc=False):
    """One event, as `Activity.take` was given it."""

    turn: int
    started: ToolStarted | None = None
    ended: ToolEnded | None = None
    words: str = ""


class Activity(Struct, array_like=True):
    recent: list[ToolCall] = []
    edits: dict[str, int] = {}  # how often each file was edited, the latest last
    failures: dict[int, Streak] = {}  # by signature: calls whose latest runs failed in one way
    repeat: Streak | None = None  # the most repeated call since the last edit
    counts: dict[int, int] = {}  # by signature, since the last edit
    counted_from: int = 0  # the turn at which `counts` began
    writes: list[int] = []  # signatures of the latest calls that may have written a file

    @property
    def last_turn(self) -> int:
        """The latest turn in which it used a tool."""
        return self.recent[-1].turn if self.recent else 0

    def take(self, step: Step) -> None:
        if step.started:
            call = ToolCall(step.turn, step.started, words=step.words)
            self.recent.append(call)
            del self.recent[:-RECENT_CALLS]
            self._count(call)
        elif ended := step.ended:
            for index in reversed(range(len(self.recent))):
                if self.recent[index].start.id == ended.id:
                    call = self.recent[index] = replace(self.recent[index], end=ended)
                    self._note_outcome(call, ended)
                    break

    def begin_afresh(self, turn: int) -> None:
        self.counts, self.repeat, self.counted_from = {}, None, turn

    def continued(self, steps: list[Step], turns_before: int) -> "Activity":
        """Returns a copy that includes what the agent went on to do in another stream."""
        whole = deepcopy(self)
        for step in steps:
            whole.take(replace(step, turn=step.turn + turns_before))
        return whole

    def longest_failure(self) -> Streak | None:
        """The longest run of equal failures, among the calls that the agent is still making."""
        current = {call.start.signature for call in self.recent}
        streaks = [streak for signature, streak in self.failures.items() if signature in current]
        return max(reversed(streaks), key=lambda streak: streak.count, default=None)

    def _count(self, call: ToolCall) -> None:
        tool = call.start
        if tool.kind in ("edit", "dispatch"):
            if self.counts:
                self.begin_afresh(call.turn)
            return
        if tool.kind == "poll":
            return
        # A command that writes a file is an edit the first time. Run again unchanged, it may be the loop itself.
        if tool.may_write and tool.signature not in self.writes:
            self.begin_afresh(call.turn)
            self.writes = [*self.writes[-_WRITES_RECALLED:], tool.signature]
        count = self.counts[tool.signature] = self.counts.get(tool.signature, 0) + 1
        if self.repeat is None or count > self.repeat.count:
            self.repeat = Streak(call, count, self.counted_from)

    def _note_outcome(self, call: ToolCall, ended: ToolEnded) -> None:
        tool = call.start
        if ended.outcome == "ok":
            self.failures.pop(tool.signature, None)
            if tool.kind == "edit" and tool.target:
                self.edits[tool.target] = self.edits.pop(tool.target, 0) + 1
        elif ended.outcome == "failed" and tool.kind != "poll":
            before = self.failures.pop(tool.signature, None)
            if before and before.call.end and before.call.end.error_key == ended.error_key:
                self.failures[tool.signature] = Streak(call, before.count + 1, before.since_turn)
            else:
                self.failures[tool.signature] = Streak(call, 1, call.turn)
            if len(self.failures) > RECENT_CALLS:
                del self.failures[next(iter(self.failures))]
