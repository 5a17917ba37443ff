"""The alerts that an agent has had, found by going through its transcript again."""

from collections import Counter
from collections.abc import Iterable

from tokwatch.core.analysis.alerts import loop_finding, stuck_finding
from tokwatch.core.analysis.episodes import PastAlert
from tokwatch.core.analysis.feed import FeedReader
from tokwatch.core.model.events import Event, Replied, ToolEnded
from tokwatch.core.model.snapshot import Row, Streak
from tokwatch.core.settings import Thresholds
from tokwatch.core.sources.known import Home
from tokwatch.core.store.activity import RECENT_CALLS
from tokwatch.core.store.logs import AgentLog
from tokwatch.core.words import age


class PastAlertReader:
    """Reads an agent's transcript again only when the agent has done something. For one thread at a time."""

    def __init__(self, homes: list[Home], limits: Thresholds) -> None:
        self._homes, self._limits = homes, limits
        self._readers: dict[str, FeedReader] = {}  # of agents at work, so that only their new lines are read
        self._found: dict[str, tuple[object, list[PastAlert]]] = {}  # by agent, with what they were found for

    def read(self, row: Row) -> list[PastAlert]:
        basis = (row.streams, row.recent[-1:], row.since)
        known_for, found = self._found.get(row.id, (None, []))
        if basis != known_for and self._may_have_any(row):
            reader = self._readers.pop(row.id, None) or FeedReader(self._homes)
            found = _replay((event for _, event in reader.events_of(row)), row.copied_turns, self._limits)
            self._found[row.id] = basis, found
            if not row.ended:
                self._readers[row.id] = reader
        return found

    def _may_have_any(self, row: Row) -> bool:
        """A short agent's row has all of its calls, which may show that there is nothing to read for."""
        if len(row.recent) == RECENT_CALLS or any(call.start.kind == "question" for call in row.recent):
            return True
        repeats = max(Counter(call.start.signature for call in row.recent).values(), default=0)
        failures = sum(call.outcome == "failed" for call in row.recent)
        return 0 < self._limits.stuck <= failures or 0 < self._limits.loop <= repeats


def _replay(events: Iterable[Event], copied_turns: int, limits: Thresholds) -> list[PastAlert]:
    log, found = AgentLog(), []
    stuck, loops = _Streaks("stuck", limits.stuck), _Streaks("loop", limits.loop)
    for event in events:
        tool = log.pending.get(event.id) if isinstance(event, ToolEnded) else None
        if isinstance(event, Replied):
            log.take_reply(event)
        else:
            log.take(event)
        if log.activity is None or log.turn_count <= copied_turns:
            continue
        if tool and tool.kind == "question" and tool.time and 0 < limits.waiting <= event.time - tool.time:
            text = f"waited {age(event.time - tool.time)} for your answer"
            found.append(PastAlert("waiting", tool.time + limits.waiting, event.time, text))
        stuck.note(log.activity.longest_failure(), event.time)
        loops.note(log.activity.repeat, event.time)
    return [*found, *stuck.found, *loops.found]


class _Streaks:
    """Makes one alert of each streak that reaches the threshold."""

    def __init__(self, rule: str, threshold: int) -> None:
        self.found: list[PastAlert] = []
        self._rule, self._threshold = rule, threshold
        self._current: Streak | None = None

    def note(self, streak: Streak | None, time: int) -> None:
        if streak and not 0 < self._threshold <= streak.count:
            streak = None
        before, self._current = self._current, streak
        goes_on = before and streak and before.since_turn == streak.since_turn
        if before and not goes_on:
            self.found[-1] = self.found[-1]._replace(until=time)
        if streak and streak is not before:
            began = self.found.pop().time if goes_on else time
            text = f"was {stuck_finding(streak)}" if self._rule == "stuck" else loop_finding(streak)
            self.found.append(PastAlert(self._rule, began, 0, text))
