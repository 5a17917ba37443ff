"""The page of advice on /clear: the break-even calculation, how to carry on, and what a restart may lose."""

import math

from tokwatch.core.assess.restart import DUE_WITHIN_TURNS, READING_BACK_IN, SETTLING_TURNS, SOON_WITHIN_TURNS
from tokwatch.core.costs.turns import SUMMARY_TOKENS, cache_lifetime
from tokwatch.core.model.calls import WRITE, Calls
from tokwatch.core.model.snapshot import RestartArithmetic, SessionView
from tokwatch.core.words import amount, plural
from tokwatch.tui.text.kit.grid import Column, grid
from tokwatch.tui.text.kit.spans import BLANK, Line, under_headings, wrap
from tokwatch.tui.text.monitor.header import VERDICT_STYLES
from tokwatch.tui.text.monitor.limits import limits_section


def advice_page(session: SessionView, width: int, now: int) -> list[Line]:
    advice = session.advice
    style = VERDICT_STYLES[advice.verdict].replace("dim", "")
    lines = wrap(advice.message, width, style, ("↻ ", style))
    lines += limits_section(session, now, width)
    sections = {
        "The arithmetic": _arithmetic(advice.arithmetic, session.controller.turns, width) if advice.arithmetic else [],
        "In flight": [line for name in advice.in_flight for line in wrap(name, width, lead=("● ", "good"))],
        "How to carry on": wrap(_how_to_carry_on(session), width),
        "What this cannot price": wrap(
            "Whatever the conversation knows and the files don't: decisions, dead ends, your preferences. "
            "If there is much of that, have it written down first.",
            width,
        ),
    }
    return lines + under_headings(sections, width)


def _arithmetic(arithmetic: RestartArithmetic, turns: Calls, width: int) -> list[Line]:
    def price(weight: float) -> str:
        return f"≈${weight:.3f}" if arithmetic.priced else f"{amount(weight)} in"

    break_even = arithmetic.break_even
    rows = [
        ("Context now (C)", amount(arithmetic.context)),
        ("A fresh start (B)", amount(arithmetic.fresh_start)),
        ("Saved each turn (C − B)", amount(arithmetic.saved_tokens)),
        ("  which is worth", price(max(arithmetic.extra_per_turn, 0))),
        ("A restart costs", price(arithmetic.restart_cost)),
        ("/compact costs", price(arithmetic.restart_cost + arithmetic.summary_cost)),
        ("Break-even", "never" if break_even is None else plural(math.ceil(break_even), "turn")),
    ]
    is_automatic = bool(turns.rows) and cache_lifetime(turns, len(turns) - 1) is None
    shows_writes = not is_automatic or any(turns.column(WRITE))
    sending = "writes B to the cache" if shows_writes else "sends B as plain input"
    notes = (
        f"B is the smallest context that this session has had, plus {amount(READING_BACK_IN)} for reading back in. "
        f"A restart {sending} and reads it for {SETTLING_TURNS} turns. It is due when break-even is "
        f"within {DUE_WITHIN_TURNS} turns. /compact also reads C once more, and writes about {amount(SUMMARY_TOKENS)}."
    )
    if arithmetic.turns_left and arithmetic.turns_left <= SOON_WITHIN_TURNS:
        notes += f" In about {plural(arithmetic.turns_left, 'turn')} the client would compact by itself."
        notes += " A restart spares that, so it has paid for itself by then, and saves no more."
    if not arithmetic.priced:
        notes += " This model has no known price, so costs are in tokens of plain input: a read is 0.1"
        notes += ", a write 1.25." if shows_writes else "."
    if is_automatic:
        notes += " How long this model's provider keeps its cache is not known."
    return [*grid([Column("", True), Column("", style="bold")], rows, width), BLANK, *wrap(notes, width, "dim")]


def _how_to_carry_on(session: SessionView) -> str:
    steps = f"press h for a hand-over, then type {session.traits.clear}."
    restart = f"For new work, {steps}"
    if session.plan and session.plan.running:
        restart = f"At a task boundary, {steps} The note tells the new session to resume {session.plan.skill}."
    return (
        f"{restart} If the same work goes on, /compact fits better: it costs more, but keeps the model's own summary."
    )
