"""Turns the ledger into a session's snapshot. Agents that have ended are judged once, not on every update."""

from collections.abc import Set

from tokwatch.core.judge.advice import Situation, advise
from tokwatch.core.judge.alerts import FEWEST_PEERS, Case, Scene, alerts_for, rules_for
from tokwatch.core.judge.costs import overhead_of
from tokwatch.core.judge.plans import OPEN, find_plans
from tokwatch.core.judge.rows import RowMaker
from tokwatch.core.judge.snapshot import Advice, Place, PlanStatus, Row, SessionView
from tokwatch.core.read.calls import TIME, tokens_of
from tokwatch.core.settings import Thresholds
from tokwatch.core.tree.headless import unattributed
from tokwatch.core.tree.ledger import CONTROLLER, AgentKey, Ledger
from tokwatch.core.tree.liveness import Presence
from tokwatch.core.tree.prices import Prices
from tokwatch.core.tree.session import Agent, Session
from tokwatch.core.tree.states import AT_WORK, ENDED, Status, statuses
from tokwatch.core.tree.totals import median, total
from tokwatch.core.words import MINUTE

BURN_WINDOW = 5 * MINUTE


class _Survey:
    """The session's shape, and all that is known of its ended agents. Good until either changes."""

    def __init__(self, ledger: Ledger, session_id: str, presence: Presence, rows: RowMaker, now: int) -> None:
        self.ledger, self.shape, self.basis = ledger, ledger.shape, _basis(presence)
        self.session = session = Session(ledger, session_id)
        self.plans = find_plans(session, presence.live)
        found = statuses(session.controller, session.subagents, presence)
        self.active = [agent for agent in session.subagents if found[agent.id].state not in ENDED]
        self.ended = [agent for agent in session.subagents if found[agent.id].state in ENDED]
        self.ended_keys = {agent.key for agent in self.ended}
        self.ended = [agent for agent in self.ended if not session.only_copied(agent)]
        self.rows = {agent.id: rows.row(agent, found[agent.id], self.plans) for agent in self.ended}
        shown = {CONTROLLER, *self.rows, *(agent.id for agent in self.active)}
        self.order = tuple(dict.fromkeys(agent.id for agent in session.agents if agent.id in shown))
        ended = self.rows.values()
        peers = [row for row in ended if row.state == "done" and row.role != "helper" and row.turns.rows]
        peers = peers if len(peers) >= FEWEST_PEERS else []
        self.typical = median(len(row.turns) for row in peers), median(row.totals.tokens for row in peers)
        self.totals = total(row.in_session for row in ended)
        self.overhead = overhead_of((row.role, row.startup) for row in ended)
        self.peak_context = max((row.peak_context for row in ended), default=0)
        self.unreadable_replies = sum(row.unreadable_replies for row in ended)
        self.recent = [row for row in ended if row.since > now - BURN_WINDOW]
        self.last_ending = max((row.since for row in ended), default=0)
        self.newest_task = max(((row.started, row.task) for row in ended if row.task), default=None)
        self.judged = False


class Assessor:
    def __init__(self, session_id: str, limits: Thresholds, prices: Prices, patience: int = 0) -> None:
        """`patience` is how long all must have been quiet to count as idle: agents hand over in a blink."""
        self._session_id, self._prices, self._patience = session_id, prices, patience
        self._rules = rules_for(limits)
        self._row_maker = RowMaker(session_id, prices)
        self._survey: _Survey | None = None

    def assess(
        self, ledger: Ledger, touched: Set[AgentKey], presence: Presence, now: int, cleared_from: int
    ) -> SessionView:
        survey, found = self._current_survey(ledger, touched, presence, now)
        session = survey.session
        agents = [session.controller, *survey.active]
        active = [self._row_maker.row(agent, found[agent.id], survey.plans) for agent in agents]
        rest = unattributed(session, self._prices)
        totals = total([survey.totals, rest, *(row.in_session for row in active)])
        at_work = tuple(row.name for row in active[1:] if row.state in AT_WORK and presence.live)
        scene = Scene(now, presence.live, self._prices, *survey.typical, totals, survey.plans, len(at_work))
        if not survey.judged:
            survey.rows = {agent.id: self._judge(agent, survey.rows[agent.id], True, scene) for agent in survey.ended}
            survey.judged = True
        rows = survey.rows.copy()
        for agent, row in zip(agents, active, strict=True):
            rows[agent.id] = self._judge(agent, row, found[agent.id].silence_explained, scene)
        plan = _plan_status(survey, active)
        answers = [(part.path, answer) for part in session.controller.parts for answer in part.digest.answers]
        return SessionView(
            id=session.id,
            cwd=session.cwd or (presence.client.cwd if presence.client else ""),
            title=session.title,
            live=presence.live,
            rows=rows,
            order=survey.order,
            active=tuple(agent.id for agent in agents),
            totals=totals,
            unattributed=rest,
            duration=_duration(active, survey.last_ending) or sum(answer.duration for _, answer in answers),
            burn=_burn([*active, *survey.recent], session, now) if presence.live else 0,
            peak_context=max(survey.peak_context, *(row.peak_context for row in active)),
            advice=self._advice(survey, active[0], scene, at_work, plan, cleared_from),
            plan=plan,
            overhead=overhead_of(((row.role, row.startup) for row in active), survey.overhead),
            unreadable_replies=survey.unreadable_replies + sum(row.unreadable_replies for row in active),
            answers=tuple((Place(path, answer.offset), answer.failed) for path, answer in answers),
        )

    def _current_survey(
        self, ledger: Ledger, touched: Set[AgentKey], presence: Presence, now: int
    ) -> tuple[_Survey, dict[str, Status]]:
        survey = self._survey
        if (
            survey is not None
            and (survey.ledger, survey.shape, survey.basis) == (ledger, ledger.shape, _basis(presence))
            and survey.ended_keys.isdisjoint(touched)
        ):
            found = statuses(survey.session.controller, survey.active, presence)
            if not any(found[agent.id].state in ENDED for agent in survey.active):
                return survey, found
        survey = self._survey = _Survey(ledger, self._session_id, presence, self._row_maker, now)
        return survey, statuses(survey.session.controller, survey.active, presence)

    def _judge(self, agent: Agent, row: Row, silence_explained: bool, scene: Scene) -> Row:
        alerts = alerts_for(Case(row, agent.track, silence_explained), scene, self._rules)
        return row._replace(alerts=alerts) if alerts else row

    def _advice(
        self, survey: _Survey, row: Row, scene: Scene, at_work: tuple[str, ...], plan: PlanStatus | None, cleared: int
    ) -> Advice:
        controller = survey.session.controller
        if row.unreadable_replies:
            reason = "the controller's usage cannot be read"
            return Advice("continue", f"No advice: {reason}", "No advice", reason)
        not_yet_woken = scene.live and not at_work and row.since <= survey.last_ending
        handing_over = not_yet_woken and 0 <= scene.now - survey.last_ending < self._patience
        situation = Situation(
            # A fork that has made no call yet still carries the context that it copied.
            turns=row.turns if row.turns.rows else controller.track.calls,
            smallest_context=controller.account.smallest_context,
            now=scene.now,
            controller_at_work=row.state in AT_WORK or handing_over,
            agents_at_work=at_work,
            just_compacted=controller.track.just_compacted,
            plan=plan,
            cleared_from=cleared,
            ignores_dips=self._patience > 0,
        )
        return advise(situation, self._prices)


def _basis(presence: Presence) -> tuple[bool, int, frozenset[str]]:
    """All of a session's presence that bears on whether an agent has ended."""
    return presence.live, presence.client.started if presence.client else 0, presence.live_kin


def _plan_status(survey: _Survey, active: list[Row]) -> PlanStatus | None:
    if not survey.plans:
        return None
    plan = survey.plans[-1]
    newest = max(((row.started, row.task) for row in active if row.task), default=survey.newest_task)
    task = newest[1].name if newest and newest[1].plan == len(survey.plans) - 1 else ""
    return PlanStatus(plan.skill, running=plan.end == OPEN and not plan.inferred, task=task)


def _duration(active: list[Row], last_ending: int) -> int:
    """A fork's own work begins with its first own turn, not with the history that it copied."""
    controller = active[0]
    copied_history = controller.turns.rows and not controller.startup.first_turn
    started = controller.turns.value(0, TIME) if copied_history else controller.started
    return max(last_ending, *(row.since for row in active)) - started if started else 0


def _burn(rows: list[Row], session: Session, now: int) -> int:
    tokens = 0
    for row in rows:
        first = row.turns.first_from(now - BURN_WINDOW)
        tokens += tokens_of(row.turns.span(first, len(row.turns)).made_in(session.id))
    minutes = min(max((now - session.controller.started) // MINUTE + 1, 1), BURN_WINDOW // MINUTE)
    return tokens // minutes
