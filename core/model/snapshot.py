"""The frozen picture of a session that the screen, the text and the JSON are all made from."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from tokwatch.core.model.calls import TIME, Calls
from tokwatch.core.model.clients import ClientProcess, ClientTraits
from tokwatch.core.model.events import GuardKind, GuardMessage, Outcome, Reading, TimerSet, ToDo, ToolEnded, ToolStarted
from tokwatch.core.model.figures import AutoCompaction, CacheRebuild, Overhead, PlanTask, StartupCost
from tokwatch.core.model.limits import Meter, window_name
from tokwatch.core.model.runaways import RULES, Milestones, Runaway
from tokwatch.core.model.streams import CONTROLLER, Locator, Stream, agent_key
from tokwatch.core.model.totals import Totals
from tokwatch.core.words import SECOND, clock_time

# A helper is the client's own: a warm-up, a compaction or a side question. It is spend, but not a task.
Role = Literal["controller", "subagent", "teammate", "helper"]
State = Literal["running", "waiting", "idle", "done", "failed", "stopped"]
Need = Literal["answer", "permission"]  # what a waiting agent needs from the user
Level = Literal["hint", "warning", "critical"]
Verdict = Literal["continue", "soon", "wait", "restart"]
ChoiceReason = Literal["named", "live here", "live above", "newest live", "newest on disk"]  # why a session was chosen

# How far the user's own request to an agent has got: a wrap-up that is pending or delivered, a stop, or a hold.
RequestState = Literal["", "pending", "delivered", "stopping", "held"]

CLOCK_STEP = 10 * SECOND  # how often a snapshot is taken while nothing happens
_WRAPPING_UP_TAKES = 3  # turns
AT_WORK = ("running", "waiting")
ENDED = ("done", "failed", "stopped")
URGENCY: dict[Level, int] = {"hint": 0, "warning": 1, "critical": 2}
# What these rules find waits for the user, so it leads whatever its level. The first is the most pressing.
_NEEDS_THE_USER = (
    "held",
    "waiting",
    *(rule for rule in RULES if rule != "loop"),
    "limit",
    "ignored",
    "loop",
    "stalled",
    "failed",
    "question",
)


class ToolCall(Struct, frozen=True, array_like=True, gc=False):
    turn: int  # counted from 1
    start: ToolStarted
    end: ToolEnded | None = None
    words: str = ""  # what the agent said just before it

    @property
    def outcome(self) -> Outcome:
        return self.end.outcome if self.end else "running"


class Streak(Struct, frozen=True, array_like=True, gc=False):
    """A tool call that an agent keeps repeating (`loop`), or that keeps failing in the same way (`stuck`)."""

    rule: Literal["stuck", "loop"]
    call: ToolCall  # the latest
    times: tuple[int, ...]  # when each failed, or was made
    others: tuple[ToolCall, ...] = ()  # the failures that take turns with it

    @property
    def count(self) -> int:
        return len(self.times)


class GuardMessageAtTurn(Struct, frozen=True, array_like=True, gc=False):
    turn: int  # counted from 1
    event: GuardMessage


class Alert(NamedTuple):
    rule: str
    level: Level
    subject: str  # the agent's name, or empty where the finding is a whole sentence
    finding: str
    brief: str
    interrupts: bool = False
    episode: int = 0  # differs between two occasions that each deserve a notification
    evidence: str = ""  # what it is about, such as the command that keeps failing; the finding has it too
    briefest: str = ""  # one word, for where even the brief does not fit
    runaway: Runaway | None = None  # the incident that it tells of
    is_over: bool = False  # its runaway has ended
    is_row_only: bool = False  # it highlights the row and takes no line: all is well, or another alert says more

    @property
    def needs_the_user(self) -> bool:
        return self.rule in _NEEDS_THE_USER and self.level != "hint"

    @property
    def rank(self) -> tuple[int, int]:
        """A sort key that puts the most pressing alert first."""
        return _NEEDS_THE_USER.index(self.rule) if self.needs_the_user else len(_NEEDS_THE_USER), -URGENCY[self.level]

    @property
    def message(self) -> str:
        return f"{self.subject} {self.finding}" if self.subject else self.finding


class Row(Struct, frozen=True, gc=False):
    id: str
    parent: str | None
    name: str
    role: Role
    agent_type: str
    model: str
    effort: str
    inherits_model: bool | None
    is_fork: bool
    state: State
    doing: str
    waits_for: int  # how many of its own agents it is waiting on
    silence_explained: bool  # it waits for a command, a child or a prompt, so silence is no stall
    is_thinking: bool  # it is running, with no tool call pending
    need: Need
    need_is_guessed: bool  # the client's prompt could be another agent's
    asked_at: int  # when it began to wait for the user, if it does
    failure: str  # why its run ended, if an error, a limit or the guard ended it
    limit: Reading | None  # the limit that refused its last request
    started: int
    run_began: int  # when it was last resumed
    since: int  # when it was last active
    turns: Calls
    side: Calls  # its spend beside the turns
    context: int
    peak_context: int
    totals: Totals
    in_session: Totals  # the part of `totals` that was spent in this session
    startup: StartupCost
    rebuilds: tuple[CacheRebuild, ...]
    unreadable_replies: int
    recent: tuple[ToolCall, ...]  # its latest tool calls, oldest first
    edits: tuple[tuple[str, int], ...]  # each file that it edited and how often, the latest last
    repeat: Streak | None  # the same call, with no edit between
    failing: Streak | None  # the same call failing in the same way, whatever was edited
    streaks: tuple[Streak, ...]  # those two, and the longer ones that it had before
    milestones: Milestones
    timers: tuple[TimerSet, ...]  # those that are set, the most frequent first
    last_words: str  # the start of its last reply, if no tool call has followed
    last_reply: Locator | None  # the final report of an agent that has ended
    to_dos: tuple[ToDo, ...]
    streams: tuple[tuple[Stream, str], ...]  # each with the agent's name in it; none if its transcript is missing
    copied_turns: int  # turns at the start of its streams that were copied from another agent
    prompt: Locator | None
    task: PlanTask | None
    guard: tuple[GuardMessageAtTurn, ...]  # what the hook has told it, as its transcript shows
    will_wake: bool = False  # it is idle, and a timer is set
    was_interrupted: bool = False  # the user cut its last turn short
    was_stopped_by_the_guard: bool = False
    request: RequestState = ""
    alerts: tuple[Alert, ...] = ()  # the most pressing first

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def is_past(self) -> bool:
        """Whether there is nothing left to act on: the agent has ended, or all its urgent alerts are over."""
        urgent = [alert for alert in self.alerts if alert.needs_the_user]
        return self.ended or (bool(urgent) and all(alert.is_over for alert in urgent))

    @property
    def first_turn_at(self) -> int:
        """The time of the agent's first turn. `started` can be earlier, as a workflow's agent logs an old prompt."""
        return self.turns.value(0, TIME) if self.turns.rows else self.started

    @property
    def was_held(self) -> bool:
        return self.request == "held" or self.guarded("hold") > 0

    @property
    def ignored_for(self) -> int:
        """For how many turns the agent has ignored a note to wrap up. It is 0 during the few that wrapping up takes."""
        asked = (act.turn for act in self.guard if act.event.kind == "note" and act.event.time >= self.run_began)
        turns = len(self.turns) - next(asked, len(self.turns))
        return turns if turns > _WRAPPING_UP_TAKES else 0

    def guarded(self, kind: GuardKind) -> int:
        """Counts how often the guard has sent the agent this kind of message."""
        return sum(act.event.kind == kind for act in self.guard)

    @property
    def counts_as_typical(self) -> bool:
        """Whether the agent is included in the session's median token use: it is done, made turns and is no helper."""
        return self.state == "done" and self.role != "helper" and bool(self.turns.rows)

    @property
    def spans_sessions(self) -> bool:
        return self.totals.calls != self.in_session.calls

    @property
    def urgency(self) -> int:
        return max((URGENCY[alert.level] for alert in self.alerts), default=0)


class RestartArithmetic(NamedTuple):
    context: int
    fresh_start: int
    restart_cost: float  # in dollars; for an unpriced model, in tokens of plain input
    read_rate: float  # for one token of the present context
    fresh_read_rate: float  # for one token after a restart; lower where a large context is dearer
    priced: bool
    summary_cost: float = 0  # what a compaction costs beyond a restart
    turns_left: int | None = None  # until the client compacts by itself, if that can be told

    @property
    def saved_tokens(self) -> int:
        return max(self.context - self.fresh_start, 0)

    @property
    def extra_per_turn(self) -> float:
        return self.context * self.read_rate - self.fresh_start * self.fresh_read_rate

    @property
    def break_even(self) -> float | None:
        """The turns until a /clear pays for itself, or None. It is capped at the next compaction, which costs more."""
        if self.extra_per_turn <= 0:
            return None
        return min(round(self.restart_cost / self.extra_per_turn, 6), self.turns_left or float("inf"))

    def context_that_pays_back(self, turns: int) -> int:
        """Returns the smallest context at which a restart pays for itself within so many turns."""
        return round((self.restart_cost / turns + self.fresh_start * self.fresh_read_rate) / self.read_rate)


class RestartAdvice(NamedTuple):
    verdict: Verdict
    message: str
    brief: str
    reason: str
    arithmetic: RestartArithmetic | None = None
    in_flight: tuple[str, ...] = ()
    cache_note: str = ""  # the time left on a large warm cache
    reason_stands_alone: bool = False  # it says more than the brief, where there is room for only one
    is_about_a_limit: bool = False
    is_all_clear: bool = False  # it says only that no restart is needed
    short_reason: str = ""  # the cause alone, where the reason also gives the arithmetic


class PlanStatus(NamedTuple):
    skill: str
    running: bool
    task: str  # the newest one dispatched
    done_tasks: frozenset[int] = frozenset()  # their numbers; none ever leaves
    total: int = 0  # zero unless the controller's to-do list tells
    file_key: int = 0
    is_closed: bool = False  # by a skill, not merely by the end of its session
    is_fresh: bool = False  # it began at the first task, or after another plan in its session

    @property
    def done(self) -> int:
        return len(self.done_tasks)


class HeadlessResult(NamedTuple):
    """A final answer in the log of a headless run."""

    text: Locator
    failed: bool


class SessionChain(NamedTuple):
    """A chain of sessions, each begun by a /clear in the one before, with their joint figures."""

    sessions: tuple[str, ...]  # oldest first; the last is the one on show
    totals: Totals
    saved_tokens: int  # by the latest restart so far, less its cost; negative until it has paid for itself
    saved_cost: float | None


class SessionView(NamedTuple):
    id: str
    traits: ClientTraits
    cwd: str
    project: str  # its name
    title: str
    live: bool
    rows: Mapping[str, Row]
    order: tuple[str, ...]  # by start
    layout: int  # changes whenever the order or an ended row does
    active: tuple[str, ...]  # the controller, and every agent that has not ended
    just_failed: tuple[str, ...]  # agents whose failure is still news
    totals: Totals
    unattributed: Totals  # in `totals`, though on no row
    unlogged: Totals | None  # beyond `totals`; None where the client logged no total of its own
    duration: int
    burn: int  # tokens a minute
    advice: RestartAdvice
    plan: PlanStatus | None
    overhead: Overhead
    unreadable_replies: int
    missing: tuple[str, ...]  # the names of agents whose transcripts are not there
    answers: tuple[HeadlessResult, ...]
    meter: Meter = Meter()  # the limits that concern it
    auto_compaction: AutoCompaction = AutoCompaction()
    run: SessionChain | None = None  # None for a session that no /clear began
    is_armed: bool = False  # its next /clear receives a hand-over
    client: ClientProcess | None = None  # the process that holds it, if one may be running
    known: frozenset[str] = frozenset()  # agents whose trouble is past, and that the user has stopped or seen

    @property
    def points(self) -> float | None:
        """The session's estimated share of the account's shortest limit, in percentage points, if known."""
        return self.meter.shares.by_session.get(self.id, 0) if self.meter.shares else None

    def points_of(self, agent: str) -> float | None:
        return self.meter.shares.by_agent.get(agent_key(self.id, agent), 0) if self.meter.shares else None

    @property
    def controller(self) -> Row:
        return self.rows[CONTROLLER]

    def descendants(self, row: Row) -> list[Row]:
        """Returns the subagents and teammates below this agent that have not ended."""
        below = {row.id}
        for agent in self.order:  # a parent starts before its children
            if self.rows[agent].parent in below:
                below.add(agent)
        rows = (self.rows[agent] for agent in self.active if agent in below and agent != row.id)
        return [each for each in rows if each.role != "helper"]

    @property
    def alarming(self) -> list[Row]:
        """The agents with a warning that can still be acted on or that the user has not seen, the most urgent first."""
        rows = (self.rows[agent] for agent in (*self.active, *self.just_failed) if agent not in self.known)
        return sorted((row for row in rows if row.urgency), key=pressing_first)


class OffScreenAgent(NamedTuple):
    """An agent that needs the user's attention, in a live session other than the one on screen."""

    session: SessionView
    row: Row  # with only the alerts that are worth leaving the session on show for

    @property
    def project(self) -> str:
        return self.session.project or self.session.traits.short_id(self.session.id)

    @property
    def message(self) -> str:
        """The top alert's text, to show after the project's name. It names the agent, unless that is the main one."""
        alert = self.row.alerts[0]
        return alert.finding if self.row.role == "controller" else alert.message


class Snapshot(NamedTuple):
    now: int
    sessions: tuple[SessionView, ...]
    looked_in: str
    looked_for: str  # the clients' names
    every_live: bool = False
    reason: ChoiceReason = "named"
    unread_files: int = 0
    unread_controllers: frozenset[str] = frozenset()
    damaged_lines: int = 0
    too_long_lines: int = 0
    unreadable: tuple[tuple[str, str], ...] = ()
    elsewhere: tuple[OffScreenAgent, ...] = ()  # the most pressing first
    has_read_elsewhere: bool = False  # the other live sessions have been read in full


def pressing_first(row: Row) -> tuple[bool, tuple[int, int], bool, int]:
    """Sort key for rows that have an alert: the most urgent first, and those that are over or being stopped last."""
    alert = row.alerts[0]
    is_settled = (row.is_past or row.request == "stopping") and alert.rule != "limit"
    return is_settled, alert.rank, not alert.interrupts, -row.totals.tokens


def describe_limit(refusal: Reading, now: int = 0) -> str:
    """Describes the usage limit that refused a request: "5-hour limit, resets 14:00", or "reset 14:00" afterwards."""
    name = window_name(refusal.window)
    if not refusal.resets:
        return name
    if 0 < refusal.resets <= now:
        return f"{name}, reset {clock_time(refusal.resets, now)}"
    return f"{name}, resets {clock_time(refusal.resets, refusal.time)}"
