"""Asks the runaway brake what to do at each Claude Code hook event, and notifies the user when it holds an agent."""

import os
import time
from collections.abc import Callable

from tokwatch.core.assess.episodes import Notice
from tokwatch.core.costs.prices import Prices
from tokwatch.core.guard import marks
from tokwatch.core.guard.brake import Brake, CallingAgent, hold_text
from tokwatch.core.guard.decision import Decision
from tokwatch.core.guard.holds import Hold, hold_id, put_hold
from tokwatch.core.guard.shortcuts import QuietUntil
from tokwatch.core.model.runaways import TOKENS_PER_DOLLAR
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.runaways.respawning import WITHIN, StartReader
from tokwatch.core.runaways.wording import sentence
from tokwatch.core.settings import Settings
from tokwatch.core.sources.claude import hooks, timers
from tokwatch.core.sources.claude.hooks import HookRequest
from tokwatch.core.sources.claude.tools import STARTS_AGENTS, delivers_report
from tokwatch.core.sources.known import Home
from tokwatch.core.sources.prompts import prompt_key
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.store import Store
from tokwatch.core.words import MINUTE, clean, wall_clock

LOGGING_TAKES_SECONDS = 0.3
_WAY_ROUND = "Such starts are refused until an hour after the last. To run one all the same, set TOKWATCH_BRAKE=0."


def brake_decision(
    request: HookRequest,
    source: Source,
    settings: Settings,
    store: Store,
    quiet: QuietUntil,
    is_waiting: Callable[[], None],
) -> Decision | None:
    """Returns the brake's decision on this hook event, and sets in `quiet` how much may be spent before the next check.

    While it waits for the user, it calls `is_waiting` repeatedly, so that the wait is not taken for a hang.
    """
    is_attended = os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") != "0"
    caller = CallingAgent(request.session, request.agent or CONTROLLER, is_attended)
    brake = Brake(caller, source, settings, store, lambda hold: _notify(settings, request.session, hold))
    row, prices = brake.own_row, Prices(settings.prices)
    if row and row.turns.rows:
        rates = prices.rates_at(row.turns, -1)
        priced = rates and (rates.input, rates.cache_write_1h, rates.cache_read, rates.output)
        quiet.dollars, quiet.rates = brake.dollars_until_check(), priced or (1 / TOKENS_PER_DOLLAR,) * 4
    if request.event == hooks.BEFORE_A_TOOL:
        return brake.before_a_tool(request.use_id, request.tool in STARTS_AGENTS, delivers_report(request.tool))
    if request.event == hooks.AFTER_TOOLS:
        return brake.after_tools(is_waiting)
    if request.event == hooks.TURN_ENDS:
        return brake.refusal(is_a_hooks_round=True) if request.stop_hook_active else None
    if row and row.turns.rows:
        refusal = brake.refusal(is_a_hooks_round=False)
        if refusal and not timers.is_timer_prompt(request.transcript, request.prompt, row.timers):
            time.sleep(LOGGING_TAKES_SECONDS)  # the client may not have logged the timer yet
        return refusal if refusal and timers.is_timer_prompt(request.transcript, request.prompt, row.timers) else None
    return None if is_attended or not settings.guard.brake else _refuse_a_respawn(request, source, settings, store)


def _refuse_a_respawn(request: HookRequest, source: Source, settings: Settings, store: Store) -> Decision | None:
    home, now = Home(source.traits.harness, source.home), wall_clock()
    reader = StartReader(home, store.cache, Prices(settings.prices), settings.alerts.respawning)
    for runaway, (_, key), sessions in reader.series_near(request.cwd, now):
        if key == prompt_key(request.prompt) and runaway.worth >= settings.guard.brake and now - runaway.last < WITHIN:
            name = hold_id(source.home, runaway.start)
            hold = Hold(name, source.home, "stopped", runaway.rule, (), sentence(runaway, ""), runaway.last + MINUTE)
            put_hold(sessions[-1], hold)  # for its row
            if marks.make(name, "notified"):
                _notify(settings, sessions[-1], hold)
            return Decision("refusal", hold_text(hold, _WAY_ROUND))
    return None


def _notify(settings: Settings, session: str, hold: Hold) -> None:
    if settings.notify.command:
        from tokwatch.tui.app.notifier import notify_command_program, start_detached  # few have a command

        is_held = (hold.manner, hold.rule) != ("capping", "unattended")
        message = clean(f"{'Held' if is_held else 'Not held, as nobody can be asked'}: {hold.reason}", 1000)
        agent = hold.agents[0] if hold.agents else CONTROLLER
        notice = Notice(session, agent, agent, "critical", message, "held" if is_held else hold.rule)
        start_detached(notify_command_program(settings.notify.command, notice))
