"""The frozen picture of a session that the screen, the text and the JSON are all made from."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tokwatch.core.judge.costs import Overhead, Rebuild, Startup
from tokwatch.core.judge.plans import Task
from tokwatch.core.read.calls import Calls
from tokwatch.core.tree.ledger import CONTROLLER
from tokwatch.core.tree.session import Role
from tokwatch.core.tree.states import ENDED, State
from tokwatch.core.tree.totals import Totals

Level = Literal["hint", "warning", "critical"]
Verdict = Literal["continue", "soon", "wait", "restart"]
URGENCY: dict[Level, int] = {"hint": 0, "warning": 1, "critical": 2}


class Alert(NamedTuple):
    rule: str
    level: Level
    message: str
    brief: str
    interrupts: bool = False
    episode: int = 0  # differs between two occasions that each deserve a notification


class Place(NamedTuple):
    """Where some text is, to be read when someone asks."""

    path: str
    offset: int


class Row(NamedTuple):
    id: str
    parent: str | None
    name: str
    role: Role
    agent_type: str
    model: str
    effort: str
    inherits_model: bool | None
    state: State
    doing: str
    started: int
    since: int
    turns: Calls
    context: int
    peak_context: int
    totals: Totals
    in_session: Totals  # the part of `totals` that was spent in this session
    startup: Startup
    rebuilds: tuple[Rebuild, ...]
    unreadable_replies: int
    prompt: Place | None
    task: Task | None
    alerts: tuple[Alert, ...] = ()  # the most urgent first

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def urgency(self) -> int:
        return URGENCY[self.alerts[0].level] if self.alerts else 0


class Arithmetic(NamedTuple):
    context: int
    fresh_start: int
    restart_cost: float  # in dollars; for an unpriced model, in tokens of plain input
    extra_per_turn: float
    priced: bool

    @property
    def saved_tokens(self) -> int:
        return max(self.context - self.fresh_start, 0)

    @property
    def break_even(self) -> float | None:
        return round(self.restart_cost / self.extra_per_turn, 6) if self.extra_per_turn > 0 else None


class Advice(NamedTuple):
    verdict: Verdict
    message: str
    brief: str
    reason: str
    arithmetic: Arithmetic | None = None
    in_flight: tuple[str, ...] = ()
    cache_note: str = ""  # the time left on a large warm cache


class PlanStatus(NamedTuple):
    skill: str
    running: bool
    task: str  # the newest one dispatched


class SessionView(NamedTuple):
    id: str
    cwd: str
    title: str
    live: bool
    rows: Mapping[str, Row]
    order: tuple[str, ...]  # by start; the same object for as long as only `active` rows change
    active: tuple[str, ...]  # the controller, and every agent that has not ended
    totals: Totals
    unattributed: Totals
    duration: int
    burn: int  # tokens a minute
    peak_context: int
    advice: Advice
    plan: PlanStatus | None
    overhead: Overhead
    unreadable_replies: int
    answers: tuple[tuple[Place, bool], ...]  # a headless log's results, and whether each is an error

    @property
    def controller(self) -> Row:
        return self.rows[CONTROLLER]

    @property
    def alarming(self) -> list[Row]:
        """The rows whose alerts can still be acted on, the most urgent first."""
        rows = [self.rows[agent] for agent in self.active if self.rows[agent].urgency]
        return sorted(rows, key=lambda row: (-row.urgency, not row.alerts[0].interrupts, -row.totals.tokens))
