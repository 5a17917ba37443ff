"""The profile of many sessions, and the suggestions that follow from it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tokwatch.core.archive.archive import Archive, NoCalls
from tokwatch.core.archive.questions import EventReader, GroupQuery
from tokwatch.core.archive.selection import SelectedCalls, Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.calls import Calls
from tokwatch.core.model.events import Event
from tokwatch.core.model.fixes import Fix
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.model.runaways import SESSION_RULES
from tokwatch.core.model.streams import AgentKey, Stream
from tokwatch.core.model.totals import Totals
from tokwatch.core.profile.arrivals import ContextArrivals
from tokwatch.core.profile.charge import charge_agent
from tokwatch.core.profile.tree import PackedTally, Profile, ProfileTally, pack_tally, sum_tallies
from tokwatch.core.report.findings import findings_of
from tokwatch.core.report.runaways import PastRunaway, runaways_in
from tokwatch.core.runaways.wording import sentence
from tokwatch.core.settings import Thresholds
from tokwatch.core.suggestions.from_figures import ranked
from tokwatch.core.suggestions.from_profile import suggest_for_large_parts, suggest_for_unused
from tokwatch.core.words import DAY

_LATELY = 28 * DAY
_WATCH_FOR_IT = "Leave tokwatch running beside the client, and it notifies you of the next one."


class ProfileAdvice(NamedTuple):
    suggestions: Sequence[Suggestion] = ()  # the best first
    has_unchecked: bool = False  # something seems unused, but other sessions were not searched for a use of it
    totals: Totals = Totals()  # of the calls that it is about, as a report gives them


def profile_of_many(archive: Archive, selection: Selection, prices: Prices) -> Profile:
    return sum_tallies(partial(_group_tallies, archive, selection, prices)).profile()


def advice_for(
    archive: Archive, selection: Selection, prices: Prices, profile: Profile, thresholds: Thresholds
) -> ProfileAdvice:
    """Returns the suggestions for saving tokens, given the selected calls and their context profile.

    Switching off an unused server or skill affects every project, so all recent sessions are searched for a use of it.
    For a single session's profile that search is made only if it is quick; otherwise nothing is called unused.
    """
    findings = findings_of(archive, selection, prices, Thresholds())
    sessions = [session for session, _ in findings.sessions]
    clients = archive.fixes_for(sessions)
    fixes, guarded = list(clients.values()), {client.harness for client in clients if client.has_guard}
    found = [*findings.suggestions, *suggest_for_large_parts(profile, fixes, sessions)]
    for past in runaways_in(archive, selection, prices, thresholds, is_thorough=bool(selection.stream_ids)):
        if past.runaway.worth >= thresholds.runaway:
            found.append(_runaway_suggestion(past, past.session.harness in guarded))
    unused = ranked(suggest_for_unused(profile, fixes, len(sessions)), findings.totals)
    lately = Selection(since=archive.now - _LATELY)
    if unused and selection.stream_ids and not archive.is_quick_to_read(lately.since):
        return ProfileAdvice(ranked(found, findings.totals), has_unchecked=True, totals=findings.totals)
    if unused and selection != Selection(since=min(selection.since, lately.since)):
        with suppress(NoCalls):
            uses = profile.uses.union(*(tally.always_shown.uses for tally in _group_tallies(archive, lately, prices)))
            unused = list(suggest_for_unused(profile._replace(uses=uses), fixes, len(sessions)))
    return ProfileAdvice(ranked([*found, *unused], findings.totals), totals=findings.totals)


def _runaway_suggestion(past: PastRunaway, can_be_held: bool) -> Suggestion:
    runaway, where = past.runaway, f"session {past.session.short_id}"
    template = sentence(runaway._replace(about=""), "{subject}", is_over=True) + "."
    if runaway.rule not in SESSION_RULES:
        where = f"{past.agent_name} in {where}"
    fix = Fix("Let the brake hold the next one:", "tokwatch install") if can_be_held else Fix(_WATCH_FOR_IT)
    return Suggestion("runaway", where, runaway.spent.tokens, runaway.spent.cost, template, fix)


def _group_tallies(archive: Archive, selection: Selection, prices: Prices) -> Iterator[PackedTally]:
    question = GroupQuery(f"profile {prices.overrides}", partial(_tally_group, prices), PackedTally, needs_events=True)
    return (tally for _, tally in archive.answers(question, selection))


def _tally_group(prices: Prices, selected: SelectedCalls, events: EventReader) -> PackedTally:
    """Attributes the tokens and cost of one session group's selected calls to whatever filled their context."""
    calls: dict[AgentKey, list[Calls]] = defaultdict(list)
    for spent in selected.by_agent:
        calls[spent.agent.key].append(spent.calls)
    tally, agents = ProfileTally(), {spent.agent.key: spent.agent for spent in selected.by_agent}
    streams, by_agent = events.streams, lru_cache(maxsize=1)(partial(_events_by_agent, events))
    # Agents that share a stream come one after another, so that it is read once.
    for agent in sorted(agents.values(), key=lambda agent: agent.streams):
        arrivals = ContextArrivals()
        for stream, name in ((streams[stream_id], name) for stream_id, name in agent.streams if stream_id in streams):
            arrivals.take(stream, by_agent(stream).get(name, ()))
        charge_agent(tally, arrivals.turns, calls[agent.key], agent.is_fork, prices, bool(agent.from_history))
    return pack_tally(tally)


def _events_by_agent(events: EventReader, stream: Stream) -> Mapping[str, list[Event]]:
    grouped: dict[str, list[Event]] = defaultdict(list)
    for agent, run in groupby(events.events_of(stream), attrgetter("agent")):
        grouped[agent] += run
    return grouped
