"""The message in Claude Code that advises the user to /clear, shown between turns when no agent is working."""

from typing import NamedTuple

from tokwatch.core.assess.restart import DIP, restart_arithmetic, restart_due_context
from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import cache_lifetime
from tokwatch.core.guard import arming, marks
from tokwatch.core.guard.decision import NEVER
from tokwatch.core.guard.holds import holds_on
from tokwatch.core.guard.shortcuts import NoAdviceWhile
from tokwatch.core.model.calls import AFTER_COMPACTION, TIME
from tokwatch.core.model.snapshot import AT_WORK
from tokwatch.core.settings import Settings
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import read_ledger
from tokwatch.core.tree.plans import OPEN, find_plans
from tokwatch.core.tree.session import Session
from tokwatch.core.words import HOUR, amount

_ADVISED = "advised"  # a step of the session
_AGAIN_AFTER_GROWTH = 100_000
_PRICE_STEP = 200_000  # a model's price may rise here


class _LastAdvice(NamedTuple):
    context: int
    time: int  # of the turn that it followed
    plan_end: int


def restart_line(session_id: str, source: Source, settings: Settings, store: Store) -> tuple[str, NoAdviceWhile]:
    """Returns the advice to /clear after a turn, or "", and the conditions under which later turns need no check.

    It is repeated only after another plan, a compaction, or much context growth. The controller may still look busy,
    as the client logs the turn's end only after its hooks, so its state is ignored.
    """
    if not settings.guard.advise:
        return "", NoAdviceWhile(0, NEVER)
    streams = [stream for stream in source.streams(session_id) if stream.kind == "controller"]
    session = Session(read_ledger(store, streams), session_id)
    store.save()
    controller, turns = session.controller, session.controller.calls.turns
    if not turns.rows or controller.log.just_compacted:
        return "", NoAdviceWhile(0, 0)
    context, plans = turns.last_context(), find_plans(session, live=True)
    plan_end = plans[-1].end if plans and plans[-1].end != OPEN else 0
    arithmetic = restart_arithmetic(turns, context, controller.calls.smallest_context, Prices(settings.prices))
    due_from = restart_due_context(arithmetic, is_a_good_moment=bool(plan_end))
    last = marks.read_json(session_id, _ADVISED, _LastAdvice)
    if last and plan_end <= last.plan_end and not any(turns.between(last.time + 1, OPEN).column(AFTER_COMPACTION)):
        due_from = max(due_from, last.context + _AGAIN_AFTER_GROWTH)
    line = ""
    if context >= due_from and not _is_a_bad_moment(session_id, source, settings, store):
        marks.write_json(session_id, _ADVISED, _LastAdvice(context, turns.value(-1, TIME), plan_end))
        due_from = context + _AGAIN_AFTER_GROWTH
        has_just_ended = plan_end >= max(controller.milestones().requests, default=OPEN)
        line = _advice_text(context, arithmetic.fresh_start, has_just_ended)
    return line, NoAdviceWhile(
        least=max(round(DIP * context), controller.calls.smallest_context),
        below=min(due_from, _PRICE_STEP if context < _PRICE_STEP else NEVER) if context < due_from else 0,
        model=turns.label(-1).model,
        has_hour_cache=cache_lifetime(turns, len(turns) - 1) == HOUR,
    )


def _is_a_bad_moment(session: str, source: Source, settings: Settings, store: Store) -> bool:
    """Whether the session is held, has an agent at work, or already has a hand-over waiting for its /clear."""
    from tokwatch.core.live.once import read_session  # slow to import, and seldom needed

    if holds_on(session, source.home) or arming.is_armed(session):
        return True
    view = read_session(session, settings, Store(store.sources, store.cache))
    return any(view.rows[agent].state in AT_WORK for agent in view.active[1:])


def _advice_text(context: int, fresh_start: int, plan_has_just_ended: bool) -> str:
    from tokwatch.core.sources.claude.setup.entries import command_to_type  # slow to import too

    lead = "The plan has ended." if plan_has_just_ended else "A restart is due."
    return (
        f"{lead} Each further turn re-reads {amount(context)}; after /clear, about {amount(fresh_start)}. "
        f"To take the work along, first type: !{command_to_type()} handover --arm"
    )
