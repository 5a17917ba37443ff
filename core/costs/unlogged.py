"""Finds the usage that is in the client's own running total, but in none of the calls that its transcripts log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tokwatch.core.costs.prices import Prices, model_key
from tokwatch.core.model.calls import TIME, CallInfo, Calls, Usage, joined
from tokwatch.core.model.events import OWN
from tokwatch.core.model.totals import Totals
from tokwatch.core.store.logs import ClientReportedUsage
from tokwatch.core.tree.ledger import AgentInStream
from tokwatch.core.tree.session import Session

_COUNTS = ("input", "cache_write", "cache_write_1h", "cache_read", "output", "searches")
_NEVER = 2**62

_ByModel = Iterable[tuple[str, Usage]]


def unlogged_calls(session: Session) -> Calls | None:
    """Returns the usage by which the client's own totals exceed its logged calls, or None with no usable total."""
    parts = [part for agent in session.agents for part in agent.parts if part.name == OWN and part.stream_log.totals]
    # A transcript may be there twice, as after a copy of a project's folder. The one with the most totals counts.
    parts.sort(key=lambda part: len(part.stream_log.totals))
    originals = {(part.key, part.stream_log.started): part for part in parts}
    found = [surplus for part in originals.values() for surplus in _unlogged_per_total(session, part)]
    return joined(found) if found else None


def unattributed_calls(session: Session) -> Calls:
    """Returns the usage by which a headless run's results exceed its replies, whose output counts are placeholders."""
    log = session.stream_log
    if log is None or not log.answers:
        return Calls()
    last_of_each = {answer.session: answer.by_model for answer in log.answers if answer.by_model}
    reported = [pair for by_model in last_of_each.values() for pair in by_model.items()]
    logged = joined(calls for agent in session.agents for calls in (agent.calls.turns, agent.calls.side))
    return _excess_usage(reported, _by_model(logged), log.agents[OWN].last_active or log.version.modified, session.id)


def surplus_totals(surplus: Calls, prices: Prices) -> Totals:
    """Prices usage that the client reported only as a total. The count of calls is 0, as it is not known."""
    return prices.totals(surplus)._replace(calls=0)


def _unlogged_per_total(session: Session, own: AgentInStream) -> Iterator[Calls]:
    """Yields, for each running total that the client wrote in this transcript, the usage that no logged call explains.

    The total carries on over a resume, and may carry on into a fork. It restarts at zero if the client is killed.
    """
    ledger, totals = session.ledger, own.stream_log.totals
    parts = [part for key in ledger.members[session.id] for part in ledger.parts.get(key, ())]
    parts = [part for part in parts if part.stream.session in (own.stream.session, "")]
    controllers = joined(ledger.without_copies(part) for part in parts if part.key == own.key).made_in(session.id)
    agents = joined(ledger.without_copies(part) for part in parts if part.key != own.key).made_in(session.id)
    copied_at, original = ledger.last_copy(own) or (0, "")
    for before, total in zip([None, *totals], totals, strict=False):
        counted: dict[str, Usage] | None = before.by_model if before and before.since == total.since else {}
        if before is None and original and total.since <= copied_at:
            counted = _usage_at_fork(session, original, total, min(controllers.column(TIME), default=total.time))
        # A total has no time of its own. It follows the controller's last record, but agents may go on after that.
        calls = joined(
            [
                controllers.between(max(before.time + 1 if before else 0, total.since), total.time + 1),
                agents.between(max((before.resumed or _NEVER) if before else 0, total.since), total.resumed or _NEVER),
            ]
        )
        if counted is not None:
            yield _excess_usage(total.by_model.items(), [*counted.items(), *_by_model(calls)], total.time, session.id)


def _usage_at_fork(session: Session, original: str, total: ClientReportedUsage, forked: int) -> dict[str, Usage] | None:
    """Returns the usage total that a forked session inherited from its original, or None if that is gone."""
    logs = session.ledger.streams.get(original, {}).values()
    earlier = [each for log in logs for each in log.totals if each.since == total.since and each.time <= forked]
    return earlier[-1].by_model if earlier else None


def _by_model(calls: Calls) -> _ByModel:
    return [(label.model, run.summed()) for label, run in calls.runs()]


def _excess_usage(reported: _ByModel, logged: _ByModel, time: int, session: str) -> Calls:
    counts: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(_COUNTS, 0))
    for sign, by_model in ((1, reported), (-1, logged)):
        for model, usage in by_model:
            for name in _COUNTS:
                counts[model_key(model)][name] += sign * getattr(usage, name)
    # A gateway may answer under another model's name than the client asked for, and that is no surplus.
    for name in _COUNTS:
        room = max(sum(own[name] for own in counts.values()), 0)
        for own in sorted(counts.values(), key=lambda own: own[name]):
            own[name] = min(max(own[name], 0), room)
            room -= own[name]
    surplus = Calls()
    for model, own in counts.items():
        own["cache_write_1h"] = min(own["cache_write_1h"], own["cache_write"])
        if any(own.values()):
            surplus.add(time, Usage(**own), CallInfo(model, session=session, kind="unlogged"))
    return surplus
