"""The pages about one agent: the heading and lines of its feed (its activity log), and one feed item in full."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import orjson

from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import EXPIRED, FORECAST_TURNS, UNEXPLAINED, forecast
from tokwatch.core.detail.feed import FeedItem, FeedReader, describe_item
from tokwatch.core.model.calls import WRITE
from tokwatch.core.model.events import Outcome
from tokwatch.core.model.snapshot import URGENCY, Alert, Row, SessionView, ToolCall
from tokwatch.core.model.streams import Locator
from tokwatch.core.words import MINUTE, SECOND, amount, clean, duration, estimate, percent, plural, printable
from tokwatch.tui.text.kit.long_text import concat_lines, wrap_long
from tokwatch.tui.text.kit.spans import BLANK, Line, clip, fact_lines, heading, under_headings, wrap
from tokwatch.tui.text.monitor.activity import guard_action_line
from tokwatch.tui.text.monitor.chart import chart_legend, context_chart
from tokwatch.tui.text.monitor.header import cost_text, overhead_sentence
from tokwatch.tui.text.monitor.pane import call_line
from tokwatch.tui.text.monitor.table import GLYPHS, LEVEL_STYLES, short_model

_PROMPT_CHARACTERS = 50_000


def feed_head(row: Row, width: int) -> list[Line]:
    """The lines above an agent's feed: its name, figures and alerts. A narrow pane gets fewer and shorter ones."""
    is_narrow = width < 60
    lines = _name_and_facts(row, width, 1 if is_narrow else None)
    for index, alert in enumerate(row.alerts):
        lines += _alert_lines(alert, width, briefly=is_narrow and index > 0)
    return lines


def item_line(item: FeedItem, added: int | None, names: dict[str, str], width: int) -> Line:
    if item.call:
        return call_line(item.call, added, width)
    if item.guarded:
        return guard_action_line(item.turn, item.guarded, width)
    words = f'"{clean(item.name)}"' if item.name and item.kind in ("reply", "prompt") else ""
    what = "" if item.kind == "reply" else describe_item(item, names) + "  "
    return clip([(f"{max(item.turn, 0):>4} › ", "dim"), (what, "accent"), (words, "dim")], width)


def info_lines(
    row: Row, session: SessionView, prompt: str, prices: Prices, width: int, thresholds: tuple[int, ...]
) -> list[Line]:
    """The expanded heading of an agent's feed: figures, alerts, chart, cache rebuilds, start-up overhead and prompt."""
    sections: dict[str, Sequence[Line]] = {}
    if row.turns.rows:
        sections = {
            "Context per turn": context_chart(row, width, 8, thresholds) + chart_legend(row, width, thresholds),
            "Cache rebuilds": _rebuild_lines(row, width),
            "Start-up overhead": _startup_lines(row, session, width),
        }
    title = "First prompt" if row.role == "controller" else "Dispatch prompt"
    sections[title] = wrap_long(prompt[:_PROMPT_CHARACTERS], width)
    lines = _name_and_facts(row, width)
    if row.turns.rows and not row.ended and not any(alert.rule == "turns" for alert in row.alerts):
        ahead = forecast(row.turns, prices, session.auto_compaction)
        lines += wrap(f"Its next {FORECAST_TURNS} turns: {amount(ahead.tokens)}, {estimate(ahead.cost)}", width)
    return lines + _alert_section(row, session, width) + under_headings(sections, width)


def _name_and_facts(row: Row, width: int, most_lines: int | None = None) -> list[Line]:
    """Lines with the agent's name, its state and model, and its spend. The last two each take `most_lines` at most."""
    (glyph, style), totals = GLYPHS[row.state], row.totals
    origin = {True: " (inherited)", False: " (chosen for it)", None: ""}[row.inherits_model]
    about = [
        row.state + (f": {row.doing}" if row.doing else ""),
        short_model(row.model) + origin if row.model else "",
        f"{row.effort} effort" if row.effort else "",
        row.task.role if row.task else "",
        row.agent_type if row.role != "controller" else "",
        duration(row.since - row.started) if row.started and row.since > row.started else "",
    ]
    spend = [
        plural(len(row.turns), "turn"),
        f"{amount(row.context)} context",
        cost_text(totals),
        f"{amount(totals.cache_read)} cache read",
        f"{amount(totals.cache_write)} written",
        f"{amount(totals.output)} output",
    ]
    lines = wrap(row.name, width, "bold", (f"{glyph} ", style))
    lines += fact_lines([(fact, "dim") for fact in about], width)[:most_lines]
    return lines + fact_lines([(fact, "") for fact in spend], width)[:most_lines]


def _alert_lines(alert: Alert, width: int, briefly: bool = False) -> list[Line]:
    style = LEVEL_STYLES[URGENCY[alert.level]]
    message = f"It {alert.finding}" if alert.subject else alert.finding
    return wrap(alert.brief if briefly else message, width, style, ("▲ " if style else "› ", style or "dim"))


def _alert_section(row: Row, session: SessionView, width: int) -> list[Line]:
    lines = [line for alert in row.alerts for line in _alert_lines(alert, width)]
    if row.urgency and not row.ended and row.role != "controller":
        lines += wrap(session.traits.how_to_stop, width, "dim", ("  ", ""))  # the footer has the keys for it
    return [BLANK, *lines] if lines else []


def _rebuild_lines(row: Row, width: int) -> list[Line]:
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


def _startup_lines(row: Row, session: SessionView, width: int) -> list[Line]:
    startup = row.startup
    share = percent(startup.first_turn + startup.reread, row.in_session.tokens)
    lines = wrap(f"{amount(startup.tokens)} before any work; with re-reads, {share} of its tokens.", width)
    if overhead := overhead_sentence(session.overhead, session.totals):
        lines += wrap(f"In the whole session, {overhead[0].lower()}{overhead[1:]}", width, "dim")
    return lines


_OUTCOME_STYLES: dict[Outcome, str] = {"ok": "good", "failed": "failed", "refused": "warning", "running": "good"}
_BLOCKS = {  # the fields that stand under a heading of their own, however short
    "command": ("Command", "accent"),
    "old_string": ("Old text", "failed"),
    "new_string": ("New text", "good"),
}
_SHORT_FIELD = 300


class TextSection(NamedTuple):
    title: str
    text: str
    style: str = ""


def item_page(
    row: Row, item: FeedItem, added: int | None, reader: FeedReader, width: int
) -> tuple[Sequence[Line], Callable[[], str]]:
    """Reads one item of the feed in full. Returns its lines, and a function that gives it as text to copy."""
    head = wrap(row.name, width, "dim")
    if call := item.call:
        sections = _input_sections(reader.text(Locator(item.stream, item.at, call.start.id)))
        result = reader.text(item.result) if call.end and item.result else ""
        sections.append(_section("Result", result) if call.end else TextSection("Result", "None yet.", "dim"))
        return _section_lines(head + _call_facts(call, added, width), sections, width), lambda: section_text(sections)
    words = item.name if item.guarded else reader.text(Locator(item.stream, item.at))
    title = "From tokwatch" if item.guarded else item.kind.capitalize()
    return _section_lines(head, [_section(title, words)], width), lambda: printable(words)


def _section(title: str, text: str) -> TextSection:
    return TextSection(title, text) if text.strip() else TextSection(title, "No text.", "dim")


def _call_facts(call: ToolCall, added: int | None, width: int) -> list[Line]:
    facts = [(call.start.name, "bold"), (call.outcome, _OUTCOME_STYLES[call.outcome]), (f"turn {call.turn}", "")]
    if call.end and 0 < call.start.time <= call.end.time:
        took = call.end.time - call.start.time
        facts.append((f"took {took / SECOND:.1f}s" if took < 2 * MINUTE else f"took {duration(took)}", ""))
    if added is not None:
        facts.append((f"+{amount(added)} context", ""))
    return fact_lines(facts, width)


def _section_lines(head: list[Line], sections: list[TextSection], width: int) -> Sequence[Line]:
    parts: list[Sequence[Line]] = [head]
    for section in sections:
        parts += [[BLANK, heading(section.title, width)], wrap_long(section.text, width, section.style)]
    return concat_lines(parts)


def section_text(sections: list[TextSection]) -> str:
    """The sections as plain text to copy. It is not wrapped, so that a command can be pasted."""
    return "\n\n".join(f"{section.title}:\n{printable(section.text).rstrip()}" for section in sections)


def _input_sections(given: str) -> list[TextSection]:
    try:
        fields = orjson.loads(given)
    except orjson.JSONDecodeError:
        fields = None
    if not isinstance(fields, dict):
        return [TextSection("Input", given)] if given else []
    short, blocks = [], []
    for name, text in _flattened(fields):
        label = clean(name.replace("_", " "))
        if name in _BLOCKS:
            title, style = _BLOCKS[name]
            blocks.append(TextSection(title, text, style))
        elif "\n" in text or len(text) > _SHORT_FIELD:
            blocks.append(TextSection(label.capitalize(), text))
        else:
            short.append(f"{label}: {text}")
    return [TextSection("Input", "\n".join(short)), *blocks] if short else blocks


def _flattened(fields: dict[str, object]) -> Iterator[tuple[str, str]]:
    """Yields each plain value in nested JSON with its field's name, in order. It uses no recursion, for deep input."""
    waiting = list(reversed(fields.items()))
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, dict) and value:
            waiting += reversed(value.items())
        elif isinstance(value, list) and value:
            waiting += [(name, each) for each in reversed(value)]
        else:
            yield name, value if isinstance(value, str) else orjson.dumps(value).decode()
