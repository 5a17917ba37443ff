"""The pane under the tree: the selected agent's latest calls and context chart, or a summary row's list of agents."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from itertools import zip_longest

from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, Calls
from tokwatch.core.model.events import Outcome
from tokwatch.core.model.snapshot import Row, ToolCall
from tokwatch.core.sources.commands import call_label, describe
from tokwatch.core.store.activity import RECENT_CALLS
from tokwatch.core.words import amount, plural
from tokwatch.tui.text.kit.spans import (
    BLANK,
    Line,
    Span,
    clip,
    fit,
    heading,
    justify,
    ljust,
    plain,
    width_of,
    with_rule,
    wrap,
)
from tokwatch.tui.text.monitor.activity import guard_action_line, guard_status
from tokwatch.tui.text.monitor.chart import chart_legend, context_chart
from tokwatch.tui.text.monitor.header import cost_text
from tokwatch.tui.text.monitor.table import GLYPHS, fit_name

_BESIDE_FROM = 100  # columns
_TURNS_WORTH_A_CHART = 6  # with fewer, the row's sparkline shows as much
_LOWEST_CHART, _HIGHEST_CHART = 4, 8  # lines, with the axis and the legend
_SHORTEST_NAME = 14
_INDENT = " " * 5


def agent_pane(row: Row, width: int, height: int, thresholds: tuple[int, ...]) -> list[Line]:
    """Draws the pane under the tree for one agent: its latest calls and its chart, in at most `height` lines."""
    room = height - 1
    has_chart = len(row.turns) >= _TURNS_WORTH_A_CHART
    if width >= _BESIDE_FROM and has_chart and room >= _LOWEST_CHART:
        side_width = min(width // 4 + 4, 48)
        tail_width = width - side_width - 3
        side = _chart(row, side_width, min(room, _HIGHEST_CHART), thresholds)
        title = [*_title(row, tail_width), ("─┬ ", "dim"), (plain(heading("context per turn", side_width)), "dim")]
        pairs = zip_longest(_recent_call_lines(row, tail_width, room), side, fillvalue=BLANK)
        return [title, *([*justify(call, BLANK, tail_width), (" │ ", "dim"), *beside] for call, beside in pairs)]
    tail = _recent_call_lines(row, width, room)
    chart_height = min(room - len(tail), len(tail), _HIGHEST_CHART)  # the calls come first
    chart = _chart(row, width, chart_height, thresholds) if has_chart and chart_height >= _LOWEST_CHART else []
    return [_title(row, width), *chart, *tail][:height]


def group_pane(name: str, rows: Sequence[Row], width: int, height: int) -> list[Line]:
    """Draws the pane under the tree for a row that sums several agents: a list of them, largest first."""
    lines = [heading(f"{name} · largest first", width)]
    for row in nlargest(height - 1, rows, key=lambda row: row.totals.tokens):
        figures = f"{amount(row.totals.tokens):>5} tokens"
        if width >= 70:
            figures = f"{plural(len(row.turns), 'turn')}  {figures}  {cost_text(row.totals):>8}"
        lines.append(justify([GLYPHS[row.state], (f" {row.name}", "")], [(figures, "dim")], min(width, 100)))
    return lines


def _title(row: Row, width: int) -> Line:
    """The pane's heading: the agent's name, and how much it has edited."""
    edits = sum(count for _, count in row.edits)
    about = f" · {plural(len(row.edits), 'file')}, {plural(edits, 'edit')}" if edits else ""
    name = fit_name(row.name, max(width - width_of(about), _SHORTEST_NAME))
    return with_rule(clip([(name, "bold"), (about, "")], width), width)


def _recent_call_lines(row: Row, width: int, height: int) -> list[Line]:
    added = context_added(row.turns, row.recent)
    if len(row.recent) == RECENT_CALLS:  # some calls of the oldest turn may be missing, so its split is unknown
        added = [None if call.turn == row.recent[0].turn else own for call, own in zip(row.recent, added, strict=True)]
    calls = list(zip(row.recent, added, strict=True))[-height:]
    by_turn = [(call.turn, call_line(call, own, width)) for call, own in calls]
    first_turn = row.recent[0].turn if len(row.recent) == RECENT_CALLS else 0
    acts = [act for act in row.guard[-height:] if act.turn >= first_turn]
    by_turn += [(act.turn, guard_action_line(act.turn, act.event, width)) for act in acts]
    lines = [line for _, line in sorted(by_turn, key=lambda pair: pair[0])]
    lines += _lines_after_last_call(row, width)
    return lines[-height:] or [[(fit(f"{_INDENT}  no tool calls{'' if row.ended else ' yet'}", width), "dim")]]


def _lines_after_last_call(row: Row, width: int) -> list[Line]:
    lines: list[Line] = []
    if row.last_words:
        room = width - len(_INDENT) - 2
        lines.append([(f"{_INDENT}  ", ""), (fit(f'"{row.last_words}"', room), "dim")])
    glyph, style = GLYPHS[row.state]
    guard = guard_status(row)
    if guard and not row.ended and (row.request in ("pending", "stopping") or row.ignored_for):
        lines.append([(fit(f"{_INDENT}↩ {guard.long}", width), guard.style)])
    failure = "" if guard else row.failure  # a stop has its own line
    if news := row.doing if row.state == "waiting" and row.request != "held" else failure:
        lines += wrap(news, width, style, (f"{_INDENT}{glyph} ", style))[:2]
    return lines


def _chart(row: Row, width: int, height: int, thresholds: tuple[int, ...]) -> list[Line]:
    """The context chart in `height` lines. A legend replaces its turn numbers, which the call list already shows."""
    legend = chart_legend(row, width, thresholds)[:2]
    return [*context_chart(row, width, height - 1 - len(legend), thresholds)[:-1], *legend]


_ICONS: dict[Outcome, Span] = {
    "ok": (" ", ""),
    "failed": ("✗", "failed"),
    "refused": ("■", "warning"),
    "running": ("●", "good"),
}
_LEAD = 7  # the turn and the mark
_ADDED = 7
_COLUMNS_FROM = 56  # in a narrower line the note follows the call at once
_WIDEST_COLUMN = 44  # for the call; a longer one takes only room that the note leaves
_SHORTEST_NOTE = 10
_LARGE = 10_000  # tokens


def context_added(turns: Calls, calls: Sequence[ToolCall]) -> list[int | None]:
    """Estimates how many tokens each tool call added to the context.

    A turn's growth is split among its calls by result size. None if there is no next turn yet, or the context shrank.
    """
    places = defaultdict(list)
    for place, call in enumerate(calls):
        places[call.turn].append(place)
    added: list[int | None] = [None] * len(calls)
    for turn, together in places.items():
        if not 0 < turn < len(turns) or turns.value(turn, AFTER_COMPACTION):
            continue
        growth = turns.value(turn, CONTEXT) - turns.value(turn - 1, CONTEXT)
        if growth < 0:
            continue
        sizes = [max(end.size, 1) if (end := calls[place].end) else 1 for place in together]
        size_left = sum(sizes)
        for place, size in zip(together, sizes, strict=True):
            added[place] = share = growth * size // size_left
            growth, size_left = growth - share, size_left - size
    return added


def call_line(call: ToolCall, added: int | None, width: int) -> Line:
    """Draws a tool call as one line: turn, outcome, tool and target, any error or remark, and context added."""
    icon, mark_style = _ICONS[call.outcome]
    lead = [(f"{call.turn:>4} ", "dim"), (icon, mark_style), (" ", "")]
    what, (note, note_style) = describe(call.start), _call_remark(call)
    growth = [] if added is None else [(f"+{amount(added)}", "bold" if added >= _LARGE else "dim")]
    room = width - _LEAD - _ADDED
    if width >= _COLUMNS_FROM:
        column = max(min(room * 2 // 5 + 2, _WIDEST_COLUMN), min(width_of(what), room - 2 - width_of(note)))
        what = ljust(what, column) if note else fit(what, room)
    elif call.outcome == "failed" and note:
        # The error says more than the figure does, and a command more than the name of the shell tool.
        growth, room = [], width - _LEAD
        what = call_label(call.start)
        what = fit(what, max(room - 2 - width_of(note), room // 2 - 1))
    elif room - width_of(what) - 2 < _SHORTEST_NOTE:
        note = ""
    remark = [("  ", ""), (fit(note, room - width_of(what) - 2), note_style)] if note else []
    return justify([*lead, (what, ""), *remark], growth, width)


def _call_remark(call: ToolCall) -> Span:
    if call.end and call.outcome == "failed" and call.end.error:
        return call.end.error, "failed"
    if call.outcome == "refused":
        return "refused", "warning"
    return (f'"{call.words}"' if call.words else ""), "dim"
