"""Turns the ledger into a session's view. Agents that have ended are judged once, not on every update."""

from collections.abc import Set
from itertools import count

from msgspec.structs import replace

from tokwatch.core.assess.alerts import FEWEST_PEERS, Scene, alerts_for, rules_for
from tokwatch.core.assess.plan_progress import TaskCount
from tokwatch.core.assess.restart import Receipt, Situation, advise, receipt_of
from tokwatch.core.assess.rows import RowMaker
from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import overhead_of
from tokwatch.core.costs.unlogged import as_one_sum, unattributed_calls, unlogged_calls
from tokwatch.core.model.calls import TIME, tokens_of
from tokwatch.core.model.clients import Traits
from tokwatch.core.model.limits import Meter
from tokwatch.core.model.snapshot import AT_WORK, ENDED, Advice, Answer, PlanStatus, Row, SessionView
from tokwatch.core.model.streams import CONTROLLER, AgentKey, Locator
from tokwatch.core.model.totals import median, total
from tokwatch.core.projects import checkout_of, project_name
from tokwatch.core.settings import Thresholds
from tokwatch.core.tree.ledger import Ledger
from tokwatch.core.tree.plans import OPEN, find_plans
from tokwatch.core.tree.presence import Presence
from tokwatch.core.tree.session import Session
from tokwatch.core.tree.states import Status, statuses
from tokwatch.core.words import MINUTE

BURN_WINDOW = 5 * MINUTE
FAILURE_IS_NEWS_FOR = 10 * MINUTE

_layouts = count()


class _Settled:
    """The session's tree and the figures of its ended agents, kept until one of them changes."""

    def __init__(self, ledger: Ledger, session_id: str, presence: Presence, rows: RowMaker, now: int) -> None:
        self.ledger, self.shape, self.basis, self.layout = ledger, ledger.shape, _basis(presence), next(_layouts)
        self.session = session = Session(ledger, session_id)
        self.plans = find_plans(session, presence.live)
        self.unlogged = unlogged_calls(session)
        found = statuses(session.controller, session.subagents, presence, now)
        self.active = [agent for agent in session.subagents if found[agent.id].state not in ENDED]
        ended = [agent for agent in session.subagents if found[agent.id].state in ENDED]
        self.ended_keys = {agent.key for agent in ended}
        self.rows = {
            agent.id: rows.row(agent, found[agent.id], self.plans) for agent in ended if not session.only_copied(agent)
        }
        self.judged = False
        shown = {CONTROLLER, *self.rows, *(agent.id for agent in self.active)}
        self.order = tuple(dict.fromkeys(agent.id for agent in session.agents if agent.id in shown))
        over = self.rows.values()
        peers = [row for row in over if row.is_a_peer]
        self.typical_tokens = median(row.totals.tokens for row in peers) if len(peers) >= FEWEST_PEERS else 0
        self.totals = total(row.in_session for row in over)
        self.overhead = overhead_of((row.role, row.startup) for row in over)
        self.peak_context = max((row.peak_context for row in over), default=0)
        self.unreadable_replies = sum(row.unreadable_replies for row in over)
        self._lacks_any = bool(session.missing())
        self.recent = [row for row in over if row.since > now - BURN_WINDOW]
        self.last_ending = max((row.since for row in over), default=0)
        self.newest_task = max(((row.started, row.task) for row in over if row.task), default=(0, None))
        self.tasks = TaskCount.of(over, len(self.plans) - 1)
        # The row of a refused agent is worded differently once its limit has reset.
        self.good_until = min((row.limit.resets for row in over if row.limit and row.limit.resets > now), default=OPEN)
        self._failed = [row for row in over if row.failure and row.since > now - FAILURE_IS_NEWS_FOR]

    def failed_since(self, time: int) -> tuple[str, ...]:
        return tuple(row.id for row in self._failed if row.since > time)

    def missing(self, before: int) -> tuple[str, ...]:
        """The agents that began before this time and have no transcript. A new agent's may be a moment late."""
        return tuple(self.session.missing(before)) if self._lacks_any else ()


class Assessor:
    def __init__(self, session_id: str, traits: Traits, limits: Thresholds, prices: Prices, patience: int = 0) -> None:
        """For `patience` after an agent ends, the controller still counts as at work, as it is about to wake."""
        self._session_id, self._traits, self._prices, self._patience = session_id, traits, prices, patience
        self._rules = rules_for(limits)
        self._row_maker = RowMaker(session_id, prices)
        self._settled: _Settled | None = None
        self.receipt = Receipt()  # for the /clear that began the session, as last assessed

    def assess(
        self, ledger: Ledger, touched: Set[AgentKey], presence: Presence, now: int, cleared_from: int, meter: Meter
    ) -> SessionView:
        settled, found = self._current(ledger, touched, presence, now)
        session, prices = settled.session, self._prices
        agents = [session.controller, *settled.active]
        active = [self._row_maker.row(agent, found[agent.id], settled.plans) for agent in agents]
        unattributed = as_one_sum(unattributed_calls(session), prices)
        totals = total([settled.totals, unattributed, *(row.in_session for row in active)])
        at_work = tuple(row.name for row in active[1:] if row.state in AT_WORK and presence.live)
        scene = Scene(
            now, presence.live, prices, settled.typical_tokens, totals, settled.plans, len(at_work), meter.rate
        )
        if not settled.judged:
            settled.rows = {agent: self._with_alerts(row, scene) for agent, row in settled.rows.items()}
            settled.judged = True
        plan = _plan_status(settled, active)
        self.receipt = receipt_of(cleared_from, active[0].turns, prices)
        answers = [(part.stream, answer) for part in session.controller.parts for answer in part.stream_log.answers]
        cwd = session.cwd or (presence.client.cwd if presence.client else "")
        return SessionView(
            id=session.id,
            traits=self._traits,
            cwd=cwd,
            project=project_name(checkout_of(cwd)),
            title=session.title,
            live=presence.live,
            rows=settled.rows | {row.id: self._with_alerts(row, scene) for row in active},
            order=settled.order,
            layout=settled.layout,
            active=tuple(agent.id for agent in agents),
            just_failed=settled.failed_since(now - FAILURE_IS_NEWS_FOR) if presence.live else (),
            totals=totals,
            unattributed=unattributed,
            unlogged=None if settled.unlogged is None else as_one_sum(settled.unlogged, prices),
            duration=_duration(active, settled.last_ending) or sum(answer.duration for _, answer in answers),
            burn=_burn([*active, *settled.recent], session, now) if presence.live else 0,
            peak_context=max(settled.peak_context, *(row.peak_context for row in active)),
            advice=self._advice(settled, active[0], scene, at_work, plan, cleared_from),
            plan=plan,
            overhead=overhead_of(((row.role, row.startup) for row in active), settled.overhead),
            unreadable_replies=settled.unreadable_replies + sum(row.unreadable_replies for row in active),
            missing=settled.missing(now - MINUTE if presence.live else OPEN),
            answers=tuple(Answer(Locator(stream, answer.at), answer.failed) for stream, answer in answers),
            meter=meter,
        )

    def _current(
        self, ledger: Ledger, touched: Set[AgentKey], presence: Presence, now: int
    ) -> tuple[_Settled, dict[str, Status]]:
        settled = self._settled
        if (
            settled is not None
            and (settled.ledger, settled.shape, settled.basis) == (ledger, ledger.shape, _basis(presence))
            and settled.ended_keys.isdisjoint(touched)
            and now < settled.good_until
        ):
            found = statuses(settled.session.controller, settled.active, presence, now)
            if not any(found[agent.id].state in ENDED for agent in settled.active):
                return settled, found
        settled = self._settled = _Settled(ledger, self._session_id, presence, self._row_maker, now)
        return settled, statuses(settled.session.controller, settled.active, presence, now)

    def _with_alerts(self, row: Row, scene: Scene) -> Row:
        alerts = alerts_for(row, scene, self._rules)
        return replace(row, alerts=alerts) if alerts else row

    def _advice(
        self, settled: _Settled, row: Row, scene: Scene, at_work: tuple[str, ...], plan: PlanStatus | None, cleared: int
    ) -> Advice:
        controller = settled.session.controller
        has_no_input = bool(row.turns.rows) and not row.peak_context
        if row.unreadable_replies or has_no_input or (not row.streams and settled.session.subagents):
            reason = "the controller's " + ("usage cannot be read" if row.streams else "transcript is missing")
            return Advice("continue", f"No advice: {reason}", "No advice", reason)
        not_yet_woken = scene.live and not at_work and row.since <= settled.last_ending
        handing_over = not_yet_woken and 0 <= scene.now - settled.last_ending < self._patience
        situation = Situation(
            # A fork that has made no call yet still carries the context that it copied.
            turns=row.turns if row.turns.rows else controller.log.calls.turns(),
            smallest_context=controller.account.smallest_context,
            now=scene.now,
            clear=self._traits.clear,
            controller_at_work=row.state in AT_WORK or handing_over,
            agents_at_work=at_work,
            just_compacted=controller.log.just_compacted,
            plan=plan,
            cleared_from=cleared,
            receipt=self.receipt,
            limit=row.limit,
            ignores_dips=self._patience > 0,
            points_per_dollar=scene.points_per_dollar,
        )
        return advise(situation, self._prices)


def _basis(presence: Presence) -> tuple[bool, int, frozenset[str]]:
    """The parts of a session's presence that decide whether an agent has ended."""
    return presence.live, presence.client.started if presence.client else 0, presence.live_elsewhere


def _plan_status(settled: _Settled, active: list[Row]) -> PlanStatus | None:
    if not settled.plans:
        return None
    plan = settled.plans[-1]
    _, newest = max(((row.started, row.task) for row in active if row.task), default=settled.newest_task)
    task = newest.name if newest and newest.plan == len(settled.plans) - 1 else ""
    tasks = settled.tasks.joined(TaskCount.of(active, len(settled.plans) - 1))
    done, task_count = tasks.progress(active[0].to_dos)
    is_running, is_fresh = plan.end == OPEN, len(settled.plans) > 1 or tasks.first in (0, 1)
    is_closed = not is_running and not plan.inferred
    return PlanStatus(plan.skill, is_running, task, done, task_count, plan.file_key, is_closed, is_fresh)


def _duration(active: list[Row], last_ending: int) -> int:
    """A fork's own work begins with its first own turn, not with the history that it copied."""
    controller = active[0]
    started = controller.started
    if controller.turns.rows and controller.copied_turns:
        started = controller.turns.value(0, TIME)
    return max(last_ending, *(row.since for row in active)) - started if started else 0


def _burn(rows: list[Row], session: Session, now: int) -> int:
    """Tokens a minute, of late."""
    tokens = 0
    for row in rows:
        first = row.turns.first_from(now - BURN_WINDOW)
        tokens += tokens_of(row.turns.span(first, len(row.turns)).made_in(session.id))
    minutes = min(max((now - session.controller.started) // MINUTE + 1, 1), BURN_WINDOW // MINUTE)
    return tokens // minutes
