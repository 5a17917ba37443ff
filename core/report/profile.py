"""The profile of many sessions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import groupby
from operator import attrgetter

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.analysis.profile import charge_agent
from tokwatch.core.analysis.profile_arrivals import Arrivals
from tokwatch.core.analysis.profile_tally import LoadKind, Profile, Tally
from tokwatch.core.model.calls import Calls
from tokwatch.core.model.events import Event
from tokwatch.core.model.streams import AgentKey, Stream
from tokwatch.core.report.archive import Archive
from tokwatch.core.report.evidence import evidence_question
from tokwatch.core.report.forming import Details, Inquiry
from tokwatch.core.report.profile_sum import PackedTally, added_up, packed
from tokwatch.core.report.selection import Selected, Selection


def profile_of_many(archive: Archive, selection: Selection, prices: Prices) -> Profile:
    return added_up(partial(archive.inquire, _inquiry(prices), selection)).profile()


def uses_in(archive: Archive, selection: Selection, prices: Prices) -> set[tuple[LoadKind, str]]:
    return {use for tally in archive.inquire(_inquiry(prices), selection) for use in tally.always_shown.uses}


def _inquiry(prices: Prices) -> Inquiry[PackedTally]:
    return Inquiry(f"profile {prices.overrides}", partial(_tally, prices), PackedTally, evidence_question(prices))


def _tally(prices: Prices, selected: Selected, details: Details) -> PackedTally:
    calls: dict[AgentKey, list[Calls]] = defaultdict(list)
    for stretch in selected.stretches:
        calls[stretch.agent.key].append(stretch.calls)
    tally, agents = Tally(), {stretch.agent.key: stretch.agent for stretch in selected.stretches}
    streams = details.streams
    latest: tuple[Stream | None, Mapping[str, list[Event]]] = None, {}
    # Agents that share a stream come one after another, so that it is read once.
    for agent in sorted(agents.values(), key=lambda agent: agent.streams):
        arrivals = Arrivals()
        for stream, name in ((streams[stream_id], name) for stream_id, name in agent.streams if stream_id in streams):
            if stream != latest[0]:
                latest = stream, _by_agent(details.events_of(stream))
            arrivals.take(stream, latest[1].get(name, ()))
        charge_agent(tally, arrivals.steps, calls[agent.key], agent.is_fork, prices, bool(agent.from_history))
    return packed(tally)


def _by_agent(found: Iterable[Event]) -> Mapping[str, list[Event]]:
    grouped: dict[str, list[Event]] = defaultdict(list)
    for agent, run in groupby(found, attrgetter("agent")):
        grouped[agent] += run
    return grouped
