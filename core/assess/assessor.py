"""Builds a session's view (rows, totals, alerts, advice) from its calls. Ended agents are computed only once."""

from collections.abc import Set
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from tokwatch.core.assess.alerts import FEWEST_PEERS, SessionFacts, with_alerts
from tokwatch.core.assess.plan_progress import TaskCount
from tokwatch.core.assess.restart import RestartFacts, RestartSaving, advise, saving_of_restart
from tokwatch.core.assess.rows import RowMaker
from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import overhead_of
from tokwatch.core.costs.unlogged import surplus_totals, unattributed_calls, unlogged_calls
from tokwatch.core.model.calls import TIME, tokens_of
from tokwatch.core.model.clients import ClientTraits
from tokwatch.core.model.figures import AutoCompaction
from tokwatch.core.model.limits import Meter
from tokwatch.core.model.runaways import Runaway
from tokwatch.core.model.snapshot import AT_WORK, ENDED, HeadlessResult, PlanStatus, RestartAdvice, Row, SessionView
from tokwatch.core.model.streams import CONTROLLER, AgentKey, Locator
from tokwatch.core.model.totals import median, total
from tokwatch.core.projects import checkout_of, project_name
from tokwatch.core.runaways.finder import RunawayFinder
from tokwatch.core.runaways.wording import timer_words
from tokwatch.core.settings import Thresholds
from tokwatch.core.tree.ledger import Ledger
from tokwatch.core.tree.plans import OPEN, find_plans
from tokwatch.core.tree.presence import SessionLiveness
from tokwatch.core.tree.session import Session
from tokwatch.core.tree.states import Status, statuses
from tokwatch.core.words import MINUTE

BURN_WINDOW = 5 * MINUTE
FAILURE_IS_NEWS_FOR = 10 * MINUTE

_layouts = count()


class _EndedAgents:
    """The session's tree and the figures of its ended agents, kept until one of them changes."""

    def __init__(self, ledger: Ledger, session_id: str, presence: SessionLiveness, rows: RowMaker, now: int) -> None:
        self.ledger, self.shape, self.liveness, self.layout = ledger, ledger.shape, _liveness(presence), next(_layouts)
        self.session = session = Session(ledger, session_id)
        self.plans = find_plans(session, presence.live)
        self.unlogged = unlogged_calls(session)
        found = statuses(session.controller, session.subagents, presence, now)
        self.active = [agent for agent in session.subagents if found[agent.id].state not in ENDED]
        finished = [agent for agent in session.subagents if found[agent.id].state in ENDED]
        self.keys = {agent.key for agent in finished}
        self.rows = {
            agent.id: rows.row(agent, found[agent.id], self.plans)
            for agent in finished
            if not session.only_copied(agent)
        }
        self.alerted_with: object = None  # the runaways from which the rows' alerts were made
        shown = {CONTROLLER, *self.rows, *(agent.id for agent in self.active)}
        self.order = tuple(dict.fromkeys(agent.id for agent in session.agents if agent.id in shown))
        over = self.rows.values()
        peers = [row for row in over if row.counts_as_typical]
        self.typical_tokens = median(row.totals.tokens for row in peers) if len(peers) >= FEWEST_PEERS else 0
        self.totals = total(row.in_session for row in over)
        self.overhead = overhead_of((row.role, row.startup) for row in over)
        self.unreadable_replies = sum(row.unreadable_replies for row in over)
        self.lacks_transcripts = bool(session.missing())
        self.recent = [row for row in over if row.since > now - BURN_WINDOW]
        self.last_ending = max((row.since for row in over), default=0)
        self.newest_task = max(((row.started, row.task) for row in over if row.task), default=(0, None))
        self.tasks = TaskCount.of(over, len(self.plans) - 1)
        # The row of a refused agent is worded differently once its limit has reset.
        self.good_until = min((row.limit.resets for row in over if row.limit and row.limit.resets > now), default=OPEN)
        self.failed = [row for row in over if row.failure and row.since > now - FAILURE_IS_NEWS_FOR]


class ViewInputs(NamedTuple):
    """Inputs to a session's view from beyond its own transcripts, such as usage limits and the previous session."""

    cleared_from: int = 0  # the context that a /clear dropped to begin it
    meter: Meter = Meter()
    respawning: Runaway | None = None
    is_fully_read: bool = True


class Assessor:
    def __init__(
        self, session_id: str, traits: ClientTraits, home: str, limits: Thresholds, prices: Prices, patience: int = 0
    ) -> None:
        """`patience` is how many ms after a subagent ends the controller still counts as busy, as it will wake."""
        self._session_id, self._traits, self._prices, self._patience = session_id, traits, prices, patience
        self._thresholds, self._home = limits, home
        self._auto, self._auto_read_at = AutoCompaction(), 0
        self._row_maker = RowMaker(session_id, prices)
        self._finder = RunawayFinder(session_id, limits, prices)
        self._ended: _EndedAgents | None = None
        self.saved_so_far = RestartSaving()  # for the /clear that began the session, as last assessed

    def assess(
        self, ledger: Ledger, touched: Set[AgentKey], presence: SessionLiveness, now: int, outside: ViewInputs
    ) -> SessionView:
        cleared_from, meter = outside.cleared_from, outside.meter
        ended, found = self._ended_and_statuses(ledger, touched, presence, now)
        session, plans, typical = ended.session, ended.plans, ended.typical_tokens
        prices, live = self._prices, presence.live
        agents = [session.controller, *ended.active]
        active = [self._row_maker.row(agent, found[agent.id], plans) for agent in agents]
        unattributed = surplus_totals(unattributed_calls(session), prices)
        totals = total([ended.totals, unattributed, *(row.in_session for row in active)])
        at_work = tuple(row.name for row in active[1:] if row.state in AT_WORK and live)
        if active[0].state == "idle" and not active[0].doing and (timer := timer_words(active[0], now, prices)):
            active[0] = replace(active[0], doing=timer, will_wake=True)
        runaways: dict[str, list[Runaway]] = {}
        for runaway in self._finder.open_runaways(active, outside.respawning, 0 if outside.is_fully_read else now):
            runaways.setdefault(runaway.agent, []).append(runaway)
        auto = self._auto_compaction(session, presence, now)
        about = typical, totals, plans, len(at_work), meter.rate, runaways, auto, session.controller.log.just_compacted
        facts = SessionFacts(self._thresholds, now, live, prices, *about)
        # An ended agent's runaway is part of a swarm only for as long as that goes on.
        if ended.alerted_with != (of_ended := [own for agent, own in runaways.items() if agent in ended.rows]):
            ended.rows = {agent: with_alerts(replace(row, alerts=()), facts) for agent, row in ended.rows.items()}
            ended.alerted_with, ended.layout = of_ended, next(_layouts)
        plan = _plan_status(ended, active)
        self.saved_so_far = saving_of_restart(cleared_from, active[0].turns, prices, auto)
        answers = [(part.stream, answer) for part in session.controller.parts for answer in part.stream_log.answers]
        cwd = session.cwd or (presence.client.cwd if presence.client else "")
        return SessionView(
            id=session.id,
            traits=self._traits,
            cwd=cwd,
            project=project_name(checkout_of(cwd)),
            title=session.title,
            live=live,
            rows=ended.rows | {row.id: with_alerts(row, facts) for row in active},
            order=ended.order,
            layout=ended.layout,
            active=tuple(agent.id for agent in agents),
            just_failed=tuple(row.id for row in ended.failed if live and row.since > now - FAILURE_IS_NEWS_FOR),
            totals=totals,
            unattributed=unattributed,
            unlogged=None if ended.unlogged is None else surplus_totals(ended.unlogged, prices),
            duration=_duration(active, ended.last_ending) or sum(answer.duration for _, answer in answers),
            burn=_tokens_a_minute([*active, *ended.recent], session, now) if live else 0,
            advice=self._advice(ended, active[0], facts, at_work, plan, cleared_from),
            plan=plan,
            overhead=overhead_of(((row.role, row.startup) for row in active), ended.overhead),
            unreadable_replies=ended.unreadable_replies + sum(row.unreadable_replies for row in active),
            # A new agent's transcript may be a moment late.
            missing=tuple(session.missing(now - MINUTE if live else OPEN)) if ended.lacks_transcripts else (),
            answers=tuple(HeadlessResult(Locator(stream, answer.at), answer.failed) for stream, answer in answers),
            meter=meter,
            auto_compaction=auto,
        )

    def _auto_compaction(self, session: Session, presence: SessionLiveness, now: int) -> AutoCompaction:
        """Returns when the session's client compacts by itself. Its settings are read at most once a minute."""
        opened = session.stream_log.opened if session.stream_log else None
        if opened and not 0 <= now - self._auto_read_at < MINUTE:
            # A session may have been resumed by a newer client than began it.
            version = (presence.client and presence.client.version) or opened.client_version or "0"
            self._auto = self._traits.fixes(self._home, [session.cwd]).auto_compaction(version)
            self._auto_read_at = now
        return self._auto

    def _ended_and_statuses(
        self, ledger: Ledger, touched: Set[AgentKey], presence: SessionLiveness, now: int
    ) -> tuple[_EndedAgents, dict[str, Status]]:
        ended = self._ended
        if (
            ended is not None
            and (ended.ledger, ended.shape, ended.liveness) == (ledger, ledger.shape, _liveness(presence))
            and ended.keys.isdisjoint(touched)
            and now < ended.good_until
        ):
            found = statuses(ended.session.controller, ended.active, presence, now)
            if not any(found[agent.id].state in ENDED for agent in ended.active):
                return ended, found
        ended = self._ended = _EndedAgents(ledger, self._session_id, presence, self._row_maker, now)
        self._finder.set_ended(ended.rows.values())
        return ended, statuses(ended.session.controller, ended.active, presence, now)

    def _advice(
        self,
        ended: _EndedAgents,
        row: Row,
        facts: SessionFacts,
        at_work: tuple[str, ...],
        plan: PlanStatus | None,
        cleared: int,
    ) -> RestartAdvice:
        controller = ended.session.controller
        has_no_input = bool(row.turns.rows) and not row.peak_context
        if row.unreadable_replies or has_no_input or (not row.streams and ended.session.subagents):
            reason = "the controller's " + ("usage cannot be read" if row.streams else "transcript is missing")
            return RestartAdvice("continue", f"No advice: {reason}", "No advice", reason)
        not_yet_woken = facts.live and not at_work and row.since <= ended.last_ending
        handing_over = not_yet_woken and 0 <= facts.now - ended.last_ending < self._patience
        situation = RestartFacts(
            # A fork that has made no call yet still carries the context that it copied.
            turns=row.turns if row.turns.rows else controller.log.calls.turns(),
            smallest_context=controller.calls.smallest_context,
            now=facts.now,
            clear=self._traits.clear,
            controller_at_work=row.state in AT_WORK or handing_over,
            agents_at_work=at_work,
            just_compacted=controller.log.just_compacted,
            plan=plan,
            cleared_from=cleared,
            saved_so_far=self.saved_so_far,
            limit=row.limit,
            ignores_dips=self._patience > 0,
            points_per_dollar=facts.points_per_dollar,
            auto_compaction=facts.auto_compaction,
        )
        return advise(situation, self._prices)


def _liveness(presence: SessionLiveness) -> tuple[bool, int, frozenset[str]]:
    """Returns what decides if an agent has ended: is the session live, when its client started, which others are."""
    return presence.live, presence.client.started if presence.client else 0, presence.live_elsewhere


def _plan_status(ended: _EndedAgents, active: list[Row]) -> PlanStatus | None:
    if not ended.plans:
        return None
    plan = ended.plans[-1]
    _, newest = max(((row.started, row.task) for row in active if row.task), default=ended.newest_task)
    task = newest.name if newest and newest.plan == len(ended.plans) - 1 else ""
    tasks = ended.tasks.joined(TaskCount.of(active, len(ended.plans) - 1))
    done, task_count = tasks.progress(active[0].to_dos)
    is_running, is_fresh = plan.end == OPEN, len(ended.plans) > 1 or tasks.first in (0, 1)
    is_closed = not is_running and not plan.inferred
    return PlanStatus(plan.skill, is_running, task, done, task_count, plan.file_key, is_closed, is_fresh)


def _duration(active: list[Row], last_ending: int) -> int:
    """Returns how long the session has run. A forked session counts from its first own turn, not the copied ones."""
    controller = active[0]
    started = controller.started
    if controller.turns.rows and controller.copied_turns:
        started = controller.turns.value(0, TIME)
    return max(last_ending, *(row.since for row in active)) - started if started else 0


def _tokens_a_minute(rows: list[Row], session: Session, now: int) -> int:
    """Returns the session's rate of spending over the last five minutes."""
    tokens = 0
    for row in rows:
        first = row.turns.first_from(now - BURN_WINDOW)
        tokens += tokens_of(row.turns.span(first, len(row.turns)).made_in(session.id))
    minutes = min(max((now - session.controller.started) // MINUTE + 1, 1), BURN_WINDOW // MINUTE)
    return tokens // minutes
