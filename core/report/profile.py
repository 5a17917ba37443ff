"""The profile of many sessions, and the suggestions that follow from it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tokwatch.core.archive.archive import Archive, NoCalls
from tokwatch.core.archive.group_reader import Details, Inquiry, Question
from tokwatch.core.archive.selection import Selected, Selection
from tokwatch.core.archive.spend import SessionName
from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.calls import Calls
from tokwatch.core.model.events import Event
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.model.streams import AgentKey, Stream
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.profile.arrivals import Arrivals
from tokwatch.core.profile.charge import charge_agent
from tokwatch.core.profile.tree import LoadKind, PackedTally, Profile, Tally, added_up, packed
from tokwatch.core.report.summary import summarise
from tokwatch.core.settings import DEFAULT_TURNS
from tokwatch.core.suggestions.from_figures import from_figures, ranked
from tokwatch.core.suggestions.from_profile import about_sizes, about_the_unused
from tokwatch.core.suggestions.savings import Start, Trial
from tokwatch.core.words import DAY

_LATELY = 28 * DAY


class Evidence(NamedTuple):
    totals: Totals
    sessions: list[SessionName]
    trials: list[Trial]
    starts: list[Start]


def evidence_question(prices: Prices) -> Question[Evidence]:
    return Question(f"evidence {prices.overrides}", partial(_evidence, prices), Evidence)


def _evidence(prices: Prices, selected: Selected) -> Evidence:
    summary = summarise(selected, prices, DEFAULT_TURNS)
    sessions = [session for session, _ in summary.sessions]
    return Evidence(total((summary.controllers, summary.others)), sessions, summary.trials, summary.starts)


def suggestions_for(archive: Archive, selection: Selection, prices: Prices, profile: Profile) -> list[Suggestion]:
    parts = archive.ask(evidence_question(prices), selection)
    totals, sessions = total(part.totals for part in parts), [each for part in parts for each in part.sessions]
    trials, starts = [each for part in parts for each in part.trials], [each for part in parts for each in part.starts]
    clients = archive.fixes_for(sessions)
    fixes = list(clients.values())
    unused = ranked(about_the_unused(profile, fixes, len(sessions)), totals)
    lately = Selection(since=archive.now - _LATELY)
    covers_lately = selection == Selection(since=min(selection.since, lately.since))
    if unused and not covers_lately:  # their fixes hold in every project, so a use anywhere speaks against them
        with suppress(NoCalls):
            uses = profile.uses | uses_in(archive, lately, prices)
            unused = list(about_the_unused(profile._replace(uses=uses), fixes, len(sessions)))
    named = [*about_sizes(profile, fixes, sessions), *unused]
    return ranked([*from_figures(trials, starts, clients, totals), *named], totals)


def profile_of_many(archive: Archive, selection: Selection, prices: Prices) -> Profile:
    return added_up(partial(archive.inquire, _inquiry(prices), selection)).profile()


def uses_in(archive: Archive, selection: Selection, prices: Prices) -> set[tuple[LoadKind, str]]:
    return {use for tally in archive.inquire(_inquiry(prices), selection) for use in tally.always_shown.uses}


def _inquiry(prices: Prices) -> Inquiry[PackedTally]:
    return Inquiry(f"profile {prices.overrides}", partial(_tally, prices), PackedTally, evidence_question(prices))


def _tally(prices: Prices, selected: Selected, details: Details) -> PackedTally:
    calls: dict[AgentKey, list[Calls]] = defaultdict(list)
    for spent in selected.by_agent:
        calls[spent.agent.key].append(spent.calls)
    tally, agents = Tally(), {spent.agent.key: spent.agent for spent in selected.by_agent}
    streams = details.streams
    latest: tuple[Stream | None, Mapping[str, list[Event]]] = None, {}
    # Agents that share a stream come one after another, so that it is read once.
    for agent in sorted(agents.values(), key=lambda agent: agent.streams):
        arrivals = Arrivals()
        for stream, name in ((streams[stream_id], name) for stream_id, name in agent.streams if stream_id in streams):
            if stream != latest[0]:
                latest = stream, _by_agent(details.events_of(stream))
            arrivals.take(stream, latest[1].get(name, ()))
        charge_agent(tally, arrivals.turns, calls[agent.key], agent.is_fork, prices, bool(agent.from_history))
    return packed(tally)


def _by_agent(found: Iterable[Event]) -> Mapping[str, list[Event]]:
    grouped: dict[str, list[Event]] = defaultdict(list)
    for agent, run in groupby(found, attrgetter("agent")):
        grouped[agent] += run
    return grouped
