"""The brake: halts a session from the hook once a runaway's cost, or the session's total, passes the user's limit."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from tokwatch.core.assess.rows import rows_of
from tokwatch.core.costs.prices import Prices
from tokwatch.core.guard import marks
from tokwatch.core.guard.decision import SAVE_NOW, Decision, wind_down
from tokwatch.core.guard.holds import Hold, Manner, hold_id, holds_on, lift_hold, put_hold
from tokwatch.core.guard.requests import EndRequest, ask_to_stop, post_stop
from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.model.events import HOLDS, STOPS
from tokwatch.core.model.runaways import SESSION_RULES, Runaway, worth
from tokwatch.core.model.snapshot import Row
from tokwatch.core.model.streams import CONTROLLER, Stream
from tokwatch.core.model.totals import total
from tokwatch.core.runaways.finder import RunawayFinder
from tokwatch.core.runaways.wording import sentence
from tokwatch.core.settings import Settings
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import Ledger, read_ledger
from tokwatch.core.tree.session import Session
from tokwatch.core.words import SECOND, amount, dollars, estimate, plural, wall_clock

LONGEST_WAIT_SECONDS = 23 * 3600  # for the answer to another agent's question
_ASKED, _ALLOWED = "asked-", "allowed-"  # steps of the session
_READING_SECONDS = 0.5  # of CPU. What is left is read by the next call.
_STREAMS_AT_ONCE = 40
_LARGEST_TRANSCRIPT = 200 << 20  # reading more would outlast the hook's time-out, on every call
_QUESTION_SHOWS_WITHIN, _ANSWER_IS_LOGGED_WITHIN = 2 * SECOND, SECOND
_POLL_SECONDS = 0.25
_TURNS_OF_A_WAKE_UP = 10
_CHECKS_BEFORE_THE_LIMIT = 4
_TYPE_TO_GO_ON = "Type a prompt to go on."


class CallingAgent(NamedTuple):
    session: str
    agent: str  # `CONTROLLER`, or a subagent's or teammate's id
    is_attended: bool  # someone can answer a question


class _RaisedLimit(NamedTuple):
    """The higher spending limit that the user granted by answering yes to the brake's question."""

    home: str
    is_budget: bool
    last_request: int
    worth: float


class Brake:
    """Decides if a hook call must halt an overspending agent. Creating it reads the session and updates its holds."""

    def __init__(
        self, caller: CallingAgent, source: Source, settings: Settings, store: Store, notify: Callable[[Hold], None]
    ) -> None:
        """`notify` is called once for each new hold, even if several hook processes find it at the same time."""
        self._caller, self._source, self._settings, self._store, self._notify = caller, source, settings, store, notify
        self._prices = Prices(settings.prices)
        self._read()

    @property
    def own_row(self) -> Row | None:
        return self._rows.get(self._caller.agent)

    def before_a_tool(self, use_id: str, starts_agents: bool, delivers_report: bool) -> Decision | None:
        for hold in self._holds:
            if decision := self._tool_decision(hold, use_id, starts_agents, delivers_report):
                return decision
        return None

    def after_tools(self, is_waiting: Callable[[], None]) -> Decision | None:
        """After tools have run, waits for the user's answer to a hold on this agent, and returns a stop on a no."""
        if any(hold.manner == "asking" and hold.concerns(self._caller.agent) for hold in self._holds):
            self._wait_for_the_answer(is_waiting)
        stopped = (hold for hold in self._holds if hold.manner == "stopped" and hold.concerns(self._caller.agent))
        return next(map(self._stop, stopped), None)

    def refusal(self, is_a_hooks_round: bool) -> Decision | None:
        """If the main agent is held, blocks a timer's prompt, or ends a turn that a Stop hook would prolong."""
        for hold in self._holds:
            if hold.concerns(CONTROLLER) and hold.manner != "capping":
                return self._stop(hold) if is_a_hooks_round else Decision("refusal", self._stop(hold).words)
        return None

    def dollars_until_check(self) -> float:
        """Returns how many dollars the calling agent may spend before the brake must check it again."""
        at_work = sum(not row.ended for row in self._rows.values())
        return max(self._headroom, 0) / max(at_work / _CHECKS_BEFORE_THE_LIMIT, 1)

    def _read(self) -> None:
        session, unread_until = _read_recent(self._caller, self._source, self._store, bool(self._settings.guard.budget))
        self._rows = {row.id: row for row in rows_of(session, self._prices, is_live=True)}
        self._last_request = max((time for row in self._rows.values() for time in row.milestones.requests), default=0)
        self._headroom = self._settings.guard.brake / _CHECKS_BEFORE_THE_LIMIT or float("inf")
        finder = RunawayFinder(session.id, self._settings.alerts, self._prices)
        self._runaways = finder.open_runaways(list(self._rows.values()), None, unread_until)
        self._holds = list(filter(None, map(self._refreshed_hold, holds_on(session.id, self._source.home))))
        for hold in self._due_holds() if self._settings.guard.brake else ():
            # A wake-up that goes on and on is held in the middle after all.
            self._holds = [each for each in self._holds if (each.name, each.manner) != (hold.name, "refusing")]
            if not any(each.name == hold.name for each in self._holds):
                self._start_hold(hold)

    def _refreshed_hold(self, hold: Hold) -> Hold | None:
        """Applies the user's answer or new prompt to a hold, and returns the hold, or None if it is now lifted."""
        session, answer = self._caller.session, self._answer(hold) if hold.manner == "asking" else None
        if answer is True:
            allowance = _RaisedLimit(hold.home, hold.rule == "budget", hold.last_request, 2 * hold.worth)
            marks.write_json(session, _ALLOWED + hold.name, allowance)
        elif answer is False:
            hold = replace(hold, manner="stopped")
            put_hold(session, hold)
            if not hold.agents and len(self._rows) > 1:
                post_stop(session, session, None, f"at the user's request ({hold.reason})", hold.since, 0)
            for row in self._rows.values():  # these stay stopped even if the user now types a prompt
                if row.role == "subagent" and not row.ended and hold.concerns(row.id):
                    ask_to_stop(row.id, EndRequest(row.since, reason=hold.reason, tells_parent=bool(hold.agents)))
        is_off = hold.rule != "stop" and not self._settings.guard.brake
        is_lifted = answer is True or self._last_request > hold.last_request
        if is_off or is_lifted or (hold.manner in ("asking", "capping") and not self._is_still_needed(hold)):
            lift_hold(session, hold)
            return None
        return hold

    def _is_still_needed(self, hold: Hold) -> bool:
        is_asked = bool(marks.steps_of(self._caller.session, f"{_ASKED}{hold.name}-"))
        return is_asked or hold.rule == "budget" or any(each.rule == hold.rule for each in self._runaways)

    def _due_holds(self) -> Iterator[Hold]:
        guard, home = self._settings.guard, self._source.home
        steps = marks.steps_of(self._caller.session, _ALLOWED)
        allowed = [marks.read_json(self._caller.session, _ALLOWED + step, _RaisedLimit) for step in steps]
        allowed_here = [each for each in allowed if each and each.home == home]
        since_typed = (each for each in allowed_here if not each.is_budget and each.last_request == self._last_request)
        limit = max([guard.brake, *(each.worth for each in since_typed)])
        for runaway in self._runaways:
            row = self._rows[runaway.agent]
            if runaway.gets_work_done or (row.ended and runaway.rule not in SESSION_RULES):
                continue
            spent = runaway.worth
            if runaway.start < self._last_request:  # a typed prompt starts the count again
                spent = min(spent, worth(self._prices.totals(row.turns.between(self._last_request, runaway.last + 1))))
            self._headroom = min(self._headroom, limit - spent)
            if spent >= limit:
                agents = () if runaway.rule in SESSION_RULES else (runaway.agent, *runaway.others)
                manner = self._how_to_hold(runaway, row)
                name = hold_id(
                    home,
                    self._caller.session,
                    agents[:1],
                    self._last_request,
                    limit,
                    manner == "capping" and runaway.rule,
                )
                reason = sentence(runaway, row.name)
                yield Hold(name, home, manner, runaway.rule, agents, reason, self._last_request, runaway.last, spent)
        if guard.budget:
            totals = total(row.in_session for row in self._rows.values())
            spent, show = (worth(totals), dollars) if guard.budget.in_dollars else (totals.tokens, amount)
            limit = max([guard.budget.limit, *(each.worth for each in allowed_here if each.is_budget)])
            self._headroom = min(self._headroom, worth(totals) * (limit / spent - 1) if spent else 0)
            if spent >= limit:
                reason = f"it has used about {show(spent)}, and the user's budget is {show(guard.budget.limit)}"
                manner = "asking" if self._caller.is_attended else "ending"
                name = hold_id(home, self._caller.session, "budget", self._last_request, limit)
                yield Hold(name, home, manner, "budget", (), reason, self._last_request, 0, spent)

    def _how_to_hold(self, runaway: Runaway, row: Row) -> Manner:
        if row.role == "controller" and runaway.woken_by in ("timer", "hook"):
            woke = row.milestones.wake_ups[-1][0]
            if len(row.turns) - row.turns.first_from(woke) <= _TURNS_OF_A_WAKE_UP:  # or this one may never end
                return "refusing"
        if self._caller.is_attended:
            return "asking"
        return "capping" if runaway.rule in ("swarm", "unattended") else "ending"

    def _start_hold(self, hold: Hold) -> None:
        # Reading and researching can be honest work, so with nobody to ask, `unattended` only notifies.
        if (hold.manner, hold.rule) != ("capping", "unattended"):
            put_hold(self._caller.session, hold)
            self._holds.append(hold)
        if marks.make(hold.name, "notified"):
            self._notify(hold)

    def _tool_decision(self, hold: Hold, use_id: str, starts_agents: bool, delivers_report: bool) -> Decision | None:
        row, concerns_it = self.own_row, hold.concerns(self._caller.agent)
        if hold.manner == "stopped":
            return self._stop(hold) if concerns_it else None
        if hold.manner == "asking" and (concerns_it or starts_agents):
            if not self._is_being_asked(hold):
                return self._ask_user(hold, use_id)
            wait = "The user is being asked whether to go on, so no agent starts now. Try again after this."
            return Decision("denial", hold_text(hold, wait)) if starts_agents else None
        if (
            hold.manner == "capping"
            and self._caller.agent != CONTROLLER
            and (not row or row.first_turn_at > hold.since + SECOND)
        ):
            return self._stop(hold)  # a workflow has started it all the same
        if hold.manner == "ending" and concerns_it and row:
            grace = self._settings.guard.grace
            step = wind_down(f"{self._caller.session}-{row.id}", hold.name, len(row.turns), grace)
            if step == "stop":
                return self._stop(hold)
            if step == "note" and not starts_agents:
                closing = f"Tools close after {plural(grace, 'more turn')}. {SAVE_NOW} Say that the run was held."
                return Decision("note", hold_text(hold, closing))
            if step == "denial" and not delivers_report:
                return Decision("denial", hold_text(hold, "Tools are closed. Report what is done and what remains."))
        if starts_agents:
            return Decision("denial", hold_text(hold, "No further agent starts. Finish with what you have."))
        return None

    def _ask_user(self, hold: Hold, use_id: str) -> Decision:
        row = self.own_row
        asker = self._caller.agent, use_id, len(row.turns) if row else 0
        marks.write_json(self._caller.session, f"{_ASKED}{hold.name}-{hold_id(*asker)}", asker)
        in_tokens = hold.rule == "budget" and self._settings.guard.budget and not self._settings.guard.budget.in_dollars
        until = f"{amount(2 * hold.worth)} tokens" if in_tokens else estimate(2 * hold.worth)
        return Decision("question", hold_text(hold, f"Yes goes on until {until}. No stops it."))

    def _stop(self, hold: Hold) -> Decision:
        row = self.own_row
        if row and row.role == "subagent" and hold.agents:
            post_stop(self._caller.session, row.id, row.parent, f"because {hold.reason}", row.run_began, len(row.turns))
        is_the_users_to_lift = self._caller.agent == CONTROLLER and self._caller.is_attended
        return Decision("stop", hold_text(hold, _TYPE_TO_GO_ON if is_the_users_to_lift else ""))

    def _answer(self, hold: Hold) -> bool | None:
        """Returns the user's answer to whether a held agent may go on: True, False, or None if there is none yet."""
        session, prefix = self._caller.session, f"{_ASKED}{hold.name}-"
        for step in marks.steps_of(session, prefix):
            agent, use_id, turn = marks.read_json(session, prefix + step, tuple[str, str, int]) or ("", "", 0)
            calls = self._rows[agent].recent if agent in self._rows else ()
            if ended := next((c for c in calls if c.end and (c.start.id == use_id or c.turn > turn + 1)), None):
                return ended.outcome != "refused"
        # A no is logged at once, but a yes only when the tool has finished.
        client, asked_at = self._client(), self._asked_at(hold)
        has_closed = client and client.status != "waiting" and 0 < asked_at < client.status_since
        return True if client and has_closed and wall_clock() - client.status_since > _ANSWER_IS_LOGGED_WITHIN else None

    def _asked_at(self, hold: Hold) -> int:
        session, prefix = self._caller.session, f"{_ASKED}{hold.name}-"
        return max((marks.written_at(session, prefix + step) for step in marks.steps_of(session, prefix)), default=0)

    def _is_being_asked(self, hold: Hold) -> bool:
        """Whether another agent's hook is already asking the user about this hold, or has just had the answer."""
        session = self._caller.session
        if marks.make(session, f"asker-{hold.name}"):
            return False
        deadline = marks.written_at(session, f"asker-{hold.name}") + _QUESTION_SHOWS_WITHIN
        while client := self._client():
            if client.status == "waiting" or 0 < self._asked_at(hold) < client.status_since:
                return True
            if not 0 < deadline - wall_clock() <= _QUESTION_SHOWS_WITHIN:
                break
            time.sleep(_POLL_SECONDS)
        return False

    def _wait_for_the_answer(self, is_waiting: Callable[[], None]) -> None:
        """Blocks until the user answers, but only while the client reports a wait, so our own bug hangs no agent."""
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        if not any(map(self._asked_at, self._holds)) or not self._client():
            return
        while (client := self._client()) and client.status == "waiting" and time.monotonic() < deadline:
            is_waiting()
            time.sleep(_POLL_SECONDS)
        time.sleep(_ANSWER_IS_LOGGED_WITHIN / SECOND)
        self._read()

    def _client(self) -> ClientProcess | None:
        return next((each for each in self._source.clients().get(self._caller.session, ()) if each.running), None)


def hold_text(hold: Hold, what_next: str) -> str:
    """Builds the hook's message for a hold: why, then what to do next. The feed and timeline show only line one."""
    lead = f"{STOPS}, as" if hold.rule == "stop" else HOLDS
    return f"{lead} {hold.reason}.\n{what_next}".rstrip()


def _read_recent(caller: CallingAgent, source: Source, store: Store, reads_all: bool) -> tuple[Session, int]:
    """Reads the caller's transcripts, then any written since the last prompt or edit, newest first, while time lasts.

    Returns the session, and the modification time of the newest transcript left unread, or 0.
    """
    began, ledger, by_agent = time.process_time(), Ledger(), dict[str, list[Stream]]()
    modified: dict[str, int] = {}
    for stream in source.streams(caller.session):
        with suppress(OSError):
            version = source.version(stream)
            if version.size > _LARGEST_TRANSCRIPT:
                raise ValueError(f"{stream.id} is too large for the brake")
            name = stream.agent or CONTROLLER
            by_agent.setdefault(name, []).append(stream)
            modified[name] = max(modified.get(name, 0), version.modified)
    unread = sorted(by_agent, key=lambda name: (name in (CONTROLLER, caller.agent), modified[name]), reverse=True)
    count, progress = 2, 0
    while unread and (count == 2 or reads_all or modified[unread[0]] >= progress):
        streams = [stream for name in unread[:count] for stream in by_agent[name]]
        unread, count = unread[count:], _STREAMS_AT_ONCE
        read_ledger(store, streams, ledger)
        for stream in (stream for stream in streams if stream in ledger.logs):
            for agent in ledger.logs[stream].agents.values():
                typed = agent.milestones.requests[-1:] if stream.kind == "controller" else []
                progress = max([progress, *typed, *agent.milestones.changes[-1:]])
        if time.process_time() - began > _READING_SECONDS:
            break
    store.save()
    return Session(ledger, caller.session), modified[unread[0]] if unread else 0
