"""An agent's detail, and the head and lines of its feed."""

from collections import defaultdict
from functools import partial

from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import EXPIRED, FORECAST_TURNS, UNEXPLAINED, forecast
from tokwatch.core.detail.feed import Feed, FeedItem, cause_of
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, OUTPUT, WRITE
from tokwatch.core.model.snapshot import URGENCY, Alert, Row, SessionView
from tokwatch.core.sources.commands import describe
from tokwatch.core.words import amount, clean, duration, estimate, percent, plural
from tokwatch.tui.text.kit.spans import (
    BLANK,
    LazyLine,
    Line,
    clip,
    fact_lines,
    heading,
    paragraphs,
    under_headings,
    wrap,
)
from tokwatch.tui.text.monitor.chart import context_chart, legend
from tokwatch.tui.text.monitor.guard import act_line, ways_to_end
from tokwatch.tui.text.monitor.header import cost_text, overhead_sentence
from tokwatch.tui.text.monitor.pane import call_line
from tokwatch.tui.text.monitor.table import GLYPHS, LEVEL_STYLES, short_model

_PROMPT_CHARACTERS = 50_000


def feed_head(row: Row, width: int) -> list[Line]:
    """In a narrow pane: the facts that fit on a line, and only the first alert in full."""
    is_narrow = width < 60
    kept = 1 if is_narrow else None
    lines = [*_name(row, width), *_about(row, width)[:kept], *_spend(row, width)[:kept]]
    for index, alert in enumerate(row.alerts):
        lines += _alert(alert, width, briefly=is_narrow and index > 0)
    return lines


def item_line(item: FeedItem, added: int | None, names: dict[str, str], width: int) -> Line:
    if item.call:
        return call_line(item.call, added, width)
    if item.guarded:
        return act_line(item.turn, item.guarded, width)
    words = f'"{clean(item.name)}"' if item.name and item.kind in ("reply", "prompt") else ""
    what = "" if item.kind == "reply" else cause_of(item, names) + "  "
    return clip([(f"{max(item.turn, 0):>4} › ", "dim"), (what, "accent"), (words, "dim")], width)


def detail_page(
    row: Row, session: SessionView, feed: Feed, prices: Prices, width: int, thresholds: tuple[int, ...]
) -> list[LazyLine]:
    lines: list[LazyLine] = [*_summary(row, prices, width), *_alerts(row, session, width)]
    sections: dict[str, list[Line]] = {}
    if row.turns.rows:
        sections = {
            "Context per turn": context_chart(row, width, 8, thresholds) + legend(row, width, thresholds),
            "Cache rebuilds": _rebuilds(row, width),
            "Start-up overhead": _startup(row, session, width),
        }
    prompt = paragraphs(feed.prompt[:_PROMPT_CHARACTERS], width)
    sections["First prompt" if row.role == "controller" else "Dispatch prompt"] = prompt
    lines += under_headings(sections, width)
    if row.turns.rows:
        titles = "TURN   CTX WRITE   OUT  TOOLS" if width >= 60 else "TURN   CTX WRITE  TOOLS"
        lines += [BLANK, heading("Turns", width), [(titles, "dim")]]
        tools = defaultdict(list)
        for call in filter(None, (item.call for item in feed.items)):
            tools[call.turn].append(describe(call.start))
        lines += [
            partial(_turn_line, row, index, ", ".join(tools[index + 1]), width) for index in range(len(row.turns))
        ]
    return lines


def _name(row: Row, width: int) -> list[Line]:
    glyph, style = GLYPHS[row.state]
    return wrap(row.name, width, "bold", (f"{glyph} ", style))


def _about(row: Row, width: int) -> list[Line]:
    origin = {True: " (inherited)", False: " (chosen for it)", None: ""}[row.inherits_model]
    facts = [
        row.state + (f": {row.doing}" if row.doing else ""),
        short_model(row.model) + origin if row.model else "",
        f"{row.effort} effort" if row.effort else "",
        row.task.role if row.task else "",
        row.agent_type if row.role != "controller" else "",
        duration(row.since - row.started) if row.started and row.since > row.started else "",
    ]
    return fact_lines([(fact, "dim") for fact in facts], width)


def _spend(row: Row, width: int) -> list[Line]:
    totals = row.totals
    facts = [
        plural(len(row.turns), "turn"),
        f"{amount(row.context)} context",
        cost_text(totals),
        f"{amount(totals.cache_read)} cache read",
        f"{amount(totals.cache_write)} written",
        f"{amount(totals.output)} output",
    ]
    return fact_lines([(fact, "") for fact in facts], width)


def _summary(row: Row, prices: Prices, width: int) -> list[Line]:
    lines = [*_name(row, width), *_about(row, width), *_spend(row, width)]
    if row.turns.rows and not row.ended and not any(alert.rule == "turns" for alert in row.alerts):
        ahead = forecast(row.turns, prices)
        lines += wrap(f"Its next {FORECAST_TURNS} turns: {amount(ahead.tokens)}, {estimate(ahead.cost)}", width)
    return lines


def _alert(alert: Alert, width: int, briefly: bool = False) -> list[Line]:
    style = LEVEL_STYLES[URGENCY[alert.level]]
    message = f"It {alert.finding}" if alert.subject else alert.finding
    return wrap(alert.brief if briefly else message, width, style, ("▲ " if style else "› ", style or "dim"))


def _alerts(row: Row, session: SessionView, width: int) -> list[Line]:
    lines = [line for alert in row.alerts for line in _alert(alert, width)]
    if row.urgency and not row.ended and row.role != "controller":
        ways, advice = ways_to_end(row, session), session.traits.how_to_stop
        if ways:
            advice = f"Press {'w to ask it to wrap up, or ' if 'w' in ways else ''}x to stop it. {advice}"
        lines += wrap(advice, width, "dim", ("  ", ""))
    return [BLANK, *lines] if lines else []


def _rebuilds(row: Row, width: int) -> list[Line]:
    lines: list[Line] = []
    for rebuild in row.rebuilds:
        pause = f" in a pause of {duration(rebuild.pause)}" if rebuild.cause == EXPIRED else ""
        premium = "" if rebuild.premium is None else f", a premium of {estimate(rebuild.premium)}"
        is_a_guess = not rebuild.is_logged and rebuild.cause != UNEXPLAINED
        cause = f"likely cause: {rebuild.cause}{pause}" if is_a_guess else rebuild.cause
        how = "written again" if row.turns.value(rebuild.turn - 1, WRITE) else "sent again uncached"
        text = f"Turn {rebuild.turn}: {amount(rebuild.tokens)} {how}{premium}; {cause}"
        lines += wrap(text, width, lead=("R ", "write bold"))
    return lines


def _startup(row: Row, session: SessionView, width: int) -> list[Line]:
    startup = row.startup
    share = percent(startup.first_turn + startup.reread, row.in_session.tokens)
    lines = wrap(f"{amount(startup.tokens)} before any work; with re-reads, {share} of its tokens.", width)
    overhead = overhead_sentence(session.overhead, session.totals)
    return (
        lines + wrap(f"In the whole session, {overhead[0].lower()}{overhead[1:]}", width, "dim") if overhead else lines
    )


def _turn_line(row: Row, index: int, tools: str, width: int) -> Line:
    turns = row.turns
    columns = (CONTEXT, WRITE, OUTPUT) if width >= 60 else (CONTEXT, WRITE)
    figures = "".join(f"{amount(turns.value(index, column)):>6}" for column in columns)
    rebuilt = any(rebuild.turn == index + 1 for rebuild in row.rebuilds)
    mark = "C" if turns.value(index, AFTER_COMPACTION) else "R" if rebuilt else " "
    what = (tools, "") if tools else ("reply", "dim")
    return clip([(f"{index + 1:>4}", "dim"), (figures, ""), (f"{mark} ", "write bold"), what], width)
