"""The runaways of a period, found by the same rules as in the monitor."""

from functools import partial
from operator import sub
from typing import NamedTuple

from tokwatch.core.archive.archive import Archive, NoCalls
from tokwatch.core.archive.questions import EventReader, GroupQuery
from tokwatch.core.archive.selection import SelectedCalls, Selection
from tokwatch.core.archive.spend import SessionLabel
from tokwatch.core.assess.rows import rows_of
from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import find_rebuilds
from tokwatch.core.model.calls import AFTER_COMPACTION, TIME
from tokwatch.core.model.runaways import Runaway, worth
from tokwatch.core.runaways.finder import RunawayFinder, is_a_warning
from tokwatch.core.runaways.of_agent import low_growth_runs
from tokwatch.core.runaways.respawning import RespawnCandidate, respawn_series, start_of
from tokwatch.core.settings import Settings, Thresholds
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import read_ledger
from tokwatch.core.tree.session import Session
from tokwatch.core.words import DAY, MINUTE, dollars, estimate

_SWARMS_WITHIN = 10 * MINUTE
_CALLS_OF_A_RESPAWN = 5
_TURNS_OF_A_WAKE_UP = 15


class PastRunaway(NamedTuple):
    session: SessionLabel
    agent_name: str
    runaway: Runaway


class _GroupRunaways(NamedTuple):
    runaways: list[PastRunaway]
    starts: list[tuple[SessionLabel, RespawnCandidate]]


def runaways_in(
    archive: Archive, selection: Selection, prices: Prices, thresholds: Thresholds, is_thorough: bool = True
) -> list[PastRunaway]:
    """Returns the period's runaways that were bad enough for a warning, the costliest first. Raises NoCalls.

    This needs whole transcripts. Unless `is_thorough`, it reads only those whose token figures suggest a runaway.
    """
    answer = partial(_find, prices, thresholds, is_thorough)
    parts = archive.ask(
        GroupQuery(f"runaways {thresholds} {is_thorough} {prices.overrides}", answer, _GroupRunaways), selection
    )
    found = [past for part in parts for past in part.runaways]
    starts = {start: name for part in parts for name, start in part.starts}
    names = {name.id: name for name in starts.values()}
    for series in respawn_series(starts, thresholds.respawning):
        found.append(PastRunaway(names[series.sessions[-1]], "controller", series.runaway))
    # An agent that goes on after a /clear is in both sessions.
    once = {(past.runaway.rule, past.runaway.start, past.runaway.spent): past for past in found}.values()
    in_period = (past for past in once if past.runaway.start < selection.until and past.runaway.last >= selection.since)
    warnings = (past for past in in_period if is_a_warning(past.runaway, thresholds))
    return sorted(warnings, key=lambda past: -past.runaway.worth)


def brake_evidence(archive: Archive, settings: Settings, brake: float) -> str:
    """Returns text that explains the brake, and how often it would have held a session in the last 30 days."""
    does = f"The brake holds a session when a runaway has cost {dollars(brake)}: it asks you, or ends a headless run."
    try:
        found = runaways_in(archive, Selection(since=archive.now - 30 * DAY), Prices(settings.prices), settings.alerts)
    except NoCalls:
        return f"{does} You have no sessions from the last 30 days to try it on."
    held = [past.runaway for past in found if past.runaway.worth >= brake and not past.runaway.gets_work_done]
    if not held:
        return f"{does} In your last 30 days it would have held nothing."
    after = 0.0
    for runaway in held:  # it is held once it has both its rule's size and this cost
        threshold = getattr(settings.alerts, runaway.rule)
        at_threshold = threshold if runaway.rule == "unattended" else runaway.worth * threshold / runaway.size
        after += max(runaway.worth - max(brake, at_threshold), 0)
    times = {1: "once", 2: "twice"}.get(len(held), f"{len(held)} times")
    spent = f"{estimate(after)} was spent after that. `tokwatch report --runaways --since 30d` lists them."
    return f"{does} In your last 30 days it would have held {times}; {spent}"


def _find(
    prices: Prices, thresholds: Thresholds, is_thorough: bool, selected: SelectedCalls, events: EventReader
) -> _GroupRunaways:
    found = _GroupRunaways([], [])
    if not is_thorough and not _looks_suspect(selected, prices, thresholds):
        return found
    logged = {events.streams.get(name) for spent in selected.by_agent for name, _ in spent.agent.streams}
    sessions = {stream.session for stream in logged if stream}
    ledger = read_ledger(Store(events.sources), [each for each in events.streams.values() if each.session in sessions])
    for name in {spent.session for spent in selected.by_agent}:
        session = Session(ledger, name.id)
        if session.controller.has_transcript:  # history does not tell work from waste
            rows = rows_of(session, prices)
            runaways = RunawayFinder(name.id, thresholds, prices).all_runaways(rows)
            names = {row.id: row.name for row in rows}
            found.runaways.extend(PastRunaway(name, names[each.agent], each) for each in runaways)
            found.starts.extend((name, start) for start in [start_of(session, prices)] if start)
    return found


def _looks_suspect(selected: SelectedCalls, prices: Prices, thresholds: Thresholds) -> bool:
    """Whether token figures alone hint at a runaway: polling, cache rebuilds, compactions, a swarm or respawning."""
    work = [spent.calls for spent in selected.by_agent if spent.is_work]
    starts = sorted(turns.value(0, TIME) for turns in work)
    if any(later - first < _SWARMS_WITHIN for first, later in zip(starts, starts[thresholds.swarm :], strict=False)):
        return True
    for turns in (each for each in work if worth(prices.totals(each)) >= thresholds.runaway):
        rebuilt = [rebuild.turn for rebuild in find_rebuilds(turns, prices)]
        spans = map(sub, rebuilt[thresholds.rebuilding - 1 :], rebuilt)
        if (
            low_growth_runs(turns, thresholds.polling)
            or sum(turns.column(AFTER_COMPACTION)) >= thresholds.compacting
            or any(span <= _TURNS_OF_A_WAKE_UP * thresholds.rebuilding for span in spans)
        ):
            return True
    return 0 < sum(map(len, work)) <= _CALLS_OF_A_RESPAWN
