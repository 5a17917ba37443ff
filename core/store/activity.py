"""What an agent has been doing with its tools: its latest calls, the files it edited, and what it keeps repeating."""

from copy import deepcopy

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model.events import ToolEnded, ToolStarted
from tokwatch.core.model.snapshot import Streak, ToolCall
from tokwatch.core.sources import commands, outputs

RECENT_CALLS = 30
_MOVED_ON_AFTER = 12  # other calls; an agent that is stuck still reads and edits between two runs
_SILENT_NO = "Exit code 1"  # all that a test or a pipe into grep says when its answer is no
_WRITES_RECALLED = 8
_SHORTEST_KEPT = 3  # of the streaks that are over
_MOST_IN_TURN, _FEWEST_ROUNDS = 3, 3  # for different failures that take turns


class ToolEvent(Struct, array_like=True, gc=False):
    """A tool call's start or its result. With neither `call` nor `result`, it marks a new request to the agent."""

    turn: int  # the agent's count of turns at that moment
    call: ToolCall | None = None  # None for a result whose call is in an earlier stream
    result: ToolEnded | None = None


class ToolActivity(Struct, array_like=True):
    recent: list[ToolCall] = []
    edits: dict[str, int] = {}  # how often each file was edited, the latest last
    failures: dict[int, Streak] = {}  # by `_retry_key`: calls whose latest runs failed in one way
    repeat: Streak | None = None  # the most repeated call since the last edit
    repeats: dict[int, tuple[int, ...]] = {}  # when each `_repeat_key` was called, since the last edit or new result
    results: dict[int, int] = {}  # the key of the latest result of each of those
    writes: list[int] = []  # identities of the latest calls that may have written a file
    last_failures: list[ToolCall] = []  # the latest different ones
    cycle: Streak | None = None  # of those, if they keep coming back
    streaks: dict[int, Streak] = {}  # every streak of some length, by a key made of its start

    @property
    def last_turn(self) -> int:
        """The number of the latest turn in which the agent used a tool, or 0."""
        return self.recent[-1].turn if self.recent else 0

    def take(self, event: ToolEvent) -> None:
        if event.result:
            self._record_result(event.call, event.result)
        elif event.call:
            self.recent.append(event.call)
            del self.recent[:-RECENT_CALLS]
            self._count_repeat(event.call)
        else:
            self.failures, self.last_failures, self.cycle = {}, [], None
            self.reset_repeats()

    def _record_result(self, call: ToolCall | None, result: ToolEnded) -> None:
        polls = call is not None and call.start.kind == "poll"
        for index in reversed(range(len(self.recent))):  # a slow call may no longer be among them
            if self.recent[index].start.id == result.id:
                call = self.recent[index] = call or replace(self.recent[index], end=result)
                polls = self._is_polling(index)
                break
        if call:
            self._reset_if_new_result(call, result)
            self._track_failures_and_edits(call, result, polls)

    def reset_repeats(self) -> None:
        self.repeats, self.results, self.repeat = {}, {}, None

    def continued(self, later: list[ToolEvent], turns_before: int) -> "ToolActivity":
        """Returns a copy with the `later` events applied: those of the agent's next transcript, as after a /clear."""
        whole = deepcopy(self)
        for event in later:
            call = event.call and replace(event.call, turn=event.call.turn + turns_before)
            whole.take(ToolEvent(event.turn + turns_before, call, event.result))
        return whole

    def longest_failure(self) -> Streak | None:
        """Returns the longest streak of identical failures among the tool calls that the agent is still retrying."""
        if not self.failures and not self.cycle:
            return None
        current = {_retry_key(call.start) for call in self.recent[-_MOVED_ON_AFTER - 1 :]}
        streaks = [streak for attempt, streak in self.failures.items() if attempt in current]
        if self.cycle and self._cycle_goes_on(self.cycle):
            streaks.append(self.cycle)
        return max(reversed(streaks), key=lambda streak: streak.count, default=None)

    def _cycle_goes_on(self, cycle: Streak) -> bool:
        """Whether the agent is still cycling through these failures: enough rounds, one recent, and not all fixed."""
        lately, failing = self.recent[-_MOVED_ON_AFTER - 1 :], (*cycle.others, cycle.call)
        if cycle.count < _FEWEST_ROUNDS * len(failing) or cycle.call not in lately:
            return False
        passed = {_retry_key(call.start) for call in lately[lately.index(cycle.call) :] if call.outcome == "ok"}
        return any(_retry_key(call.start) not in passed for call in failing)

    def _is_polling(self, index: int) -> bool:
        """Whether `recent[index]` is waiting: a polling tool, or a shell command that sleeps or follows a sleep."""
        tool = self.recent[index].start
        if tool.kind != "shell":
            return tool.kind == "poll"
        return commands.sleeps(tool.target) or (
            index > 0 and commands.ends_in_sleep(self.recent[index - 1].start.target)
        )

    def _count_repeat(self, call: ToolCall) -> None:
        tool = call.start
        if tool.kind in ("edit", "dispatch"):
            if self.repeats:
                self.reset_repeats()
            return
        if self._is_polling(len(self.recent) - 1):
            return
        identity = _repeat_key(tool)
        # A command that may change something is an edit the first time. Run again unchanged, it may be the loop itself.
        if tool.may_write and identity not in self.writes:
            self.reset_repeats()
            self.writes = [*self.writes[-_WRITES_RECALLED:], identity]
        times = self.repeats[identity] = (*self.repeats.get(identity, ()), tool.time)
        if self.repeat is None or len(times) > self.repeat.count:
            self.repeat = self._record_streak(Streak("loop", call, times), identity)

    def _record_streak(self, streak: Streak, subject: int) -> Streak:
        """Records a long enough streak in `streaks`, replacing its earlier, shorter version. Returns the streak."""
        if streak.count >= _SHORTEST_KEPT * (len(streak.others) + 1):
            self.streaks[commands.checksum(f"{streak.rule} {streak.times[0]} {subject}")] = streak
        return streak

    def _reset_if_new_result(self, call: ToolCall, ended: ToolEnded) -> None:
        """Restarts a call's count of repeats if its result differs from the last one."""
        identity = _repeat_key(call.start)
        if identity not in self.repeats or ended.outcome == "running":
            return
        if self.results.setdefault(identity, ended.result_key) != ended.result_key:
            self.results[identity], self.repeats[identity] = ended.result_key, (call.start.time,)
            if self.repeat and _repeat_key(self.repeat.call.start) == identity:
                self.repeat = None

    def _track_failures_and_edits(self, call: ToolCall, ended: ToolEnded, polls: bool) -> None:
        tool = call.start
        if ended.outcome == "ok" or ended.error == _SILENT_NO:
            if self.failures:
                self._clear_failures(tool)
            if tool.kind == "edit" and tool.target:
                self.edits[tool.target] = self.edits.pop(tool.target, 0) + 1
        elif ended.outcome == "failed" and not polls:
            attempt = _retry_key(tool)
            before = self.failures.pop(attempt, None)
            times = before.times if before and self._fails_as_before(call, ended, before) else ()
            self.failures[attempt] = self._record_streak(Streak("stuck", call, (*times, ended.time)), attempt)
            self._note_cycle(call, ended.time)
            if len(self.failures) > RECENT_CALLS:
                del self.failures[next(iter(self.failures))]

    def _note_cycle(self, call: ToolCall, time: int) -> None:
        """Tracks failures that alternate, as in A B A B or A B C A B C. A failure not seen lately resets the count."""
        if self.last_failures and self.last_failures[-1] not in self.recent:
            self.last_failures = []
        known = list(map(_failure_key, self.last_failures))
        if (key := _failure_key(call)) not in known:
            self.cycle = None
        elif key != known[-1]:
            since = self.last_failures[known.index(key) :]
            times = self.cycle.times if self.cycle else tuple(each.end.time for each in since if each.end)
            taking_turns = (*self.cycle.others, self.cycle.call, *since) if self.cycle else since
            others = {_failure_key(each): each for each in taking_turns if _failure_key(each) != key}
            self.cycle = self._record_streak(Streak("stuck", call, (*times, time), tuple(others.values())), 0)
        self.last_failures = [each for each in self.last_failures if _failure_key(each) != key][1 - _MOST_IN_TURN :]
        self.last_failures.append(call)

    def _clear_failures(self, passed: ToolStarted) -> None:
        """Forgets the failures of a call that has now passed, and of other runs of the same program."""
        self.failures.pop(_retry_key(passed), None)
        if passed.kind == "shell":
            program = commands.program_of(passed.target) + " "
            self.failures = {
                attempt: streak
                for attempt, streak in self.failures.items()
                if not (commands.program_of(streak.call.start.target) + " ").startswith(program)
            }

    def _fails_as_before(self, call: ToolCall, ended: ToolEnded, streak: Streak) -> bool:
        """Whether this failure matches the streak's. If the command's flags differ, only error lines are compared."""
        for earlier in (streak.call, *reversed(self.recent)):
            is_of_the_streak = earlier is not call and earlier.end and earlier.end.time >= streak.times[0]
            if is_of_the_streak and earlier.end and _repeat_key(earlier.start) == _repeat_key(call.start):
                return earlier.end.result_key == ended.result_key
        return streak.call.end is not None and outputs.denoised(streak.call.end.error) == outputs.denoised(ended.error)


def _repeat_key(tool: ToolStarted) -> int:
    """Returns a key for spotting repeats. It is equal for the same call in the same folder."""
    return tool.signature ^ tool.folder


def _retry_key(tool: ToolStarted) -> int:
    """Returns a key for spotting retries. It ignores a command's verbosity flags."""
    if tool.kind == "shell" and commands.checksum(tool.target) == tool.signature:  # neither cut nor masked
        return commands.checksum(commands.without_verbosity(tool.target)) ^ tool.folder
    return _repeat_key(tool)


def _failure_key(call: ToolCall) -> tuple[int, int]:
    """Returns a key that is equal for the same call failing in the same way."""
    return _retry_key(call.start), call.end.result_key if call.end else 0
