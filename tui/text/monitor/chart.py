"""An agent's context turn by turn, split into what was read from the cache and what was written to it."""

from itertools import pairwise

from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, READ
from tokwatch.core.model.snapshot import Row
from tokwatch.core.words import amount
from tokwatch.tui.text.kit.spans import Line, Span, flow, merged
from tokwatch.tui.text.monitor.table import BARS

_AXIS = 6
_WIDEST_BAR = 4
_READ, _WRITE = ("█", "read"), ("▒", "write")
_COMPACTION, _REBUILD, _THRESHOLD = ("C", "accent bold"), ("R", "write bold"), ("▲", "warning")


def context_chart(row: Row, width: int, height: int, thresholds: tuple[int, ...]) -> list[Line]:
    """Draws an agent's context per turn: `height` lines of bars, the axis with its icons, and turn numbers."""
    contexts, reads = row.turns.column(CONTEXT), row.turns.column(READ)
    top, icons = max(*contexts, 1), _icons_by_turn(row, thresholds)
    shown = []
    for bucket in _turns_by_column(len(contexts), width):
        highlighted = [turn for turn in bucket if turn in icons]
        shown.append(max(highlighted, key=lambda turn: icons[turn] != _THRESHOLD) if highlighted else bucket[-1])
    bars = [_bar_cells(contexts[turn] / top * height, reads[turn] / top * height, height) for turn in shown]
    rule = ("─", "dim")
    axis = [rule if turn == before else icons.get(turn, rule) for before, turn in pairwise([-1, *shown])]
    last = f"turn {len(contexts)}"
    numbers = "1" + last.rjust(len(shown) - 1) if len(shown) > len(last) + 1 else last
    return [*_bars_with_y_axis(bars, top), [("    0└", "dim"), *merged(axis)], [(" " * _AXIS + numbers, "dim")]]


def chart_legend(row: Row, width: int, thresholds: tuple[int, ...]) -> list[Line]:
    used = set(_icons_by_turn(row, thresholds).values())
    icons = [(_REBUILD, "rebuild"), (_COMPACTION, "compaction"), (_THRESHOLD, "turn threshold")]
    items = [(_READ, "cache read"), (_WRITE, "written"), *(icon for icon in icons if icon[0] in used)]
    return legend(items, width)


def legend(items: list[tuple[Span, str]], width: int) -> list[Line]:
    """Draws a legend from (symbol, meaning) pairs, wrapped to the width. A symbol may be empty."""
    return flow([[symbol, (f" {text}" if symbol[0] else text, "dim")] for symbol, text in items], ("  ", ""), width)


def _turns_by_column(turns: int, width: int) -> list[range]:
    """The range of turns that each column of the chart stands for."""
    room = max(width - _AXIS, 1)
    columns = room if turns > room else turns * min(room // turns, _WIDEST_BAR)
    starts = [column * turns // columns for column in range(columns + 1)]
    return [range(start, max(stop, start + 1)) for start, stop in pairwise(starts)]


def _icons_by_turn(row: Row, thresholds: tuple[int, ...]) -> dict[int, Span]:
    icons = {turn - 1: _THRESHOLD for turn in thresholds if 0 < turn <= len(row.turns) and row.role != "controller"}
    icons |= {rebuild.turn - 1: _REBUILD for rebuild in row.rebuilds}
    return icons | {turn: _COMPACTION for turn, flag in enumerate(row.turns.column(AFTER_COMPACTION)) if flag}


def _bar_cells(context: float, read: float, height: int) -> list[Span]:
    """One column's cells, from the bottom up. `context` and `read` are heights in cells."""
    cells = []
    for level in range(height):
        filled = min(context - level, 1)
        eighths = max(round(filled * len(BARS)), 1 if level == 0 else 0)
        full, style = _READ if read - level >= filled / 2 else _WRITE
        cells.append(([*BARS[:-1], full][eighths - 1], style) if eighths > 0 else (" ", ""))
    return cells


def _bars_with_y_axis(bars: list[list[Span]], top: int) -> list[Line]:
    height = len(bars[0])
    lines: list[Line] = []
    for level in reversed(range(height)):
        labelled = level == height - 1 or (height >= 6 and level == height // 2 - 1)
        scale = f"{amount(top * (level + 1) / height):>5}┤" if labelled else "     │"
        lines.append([(scale, "dim"), *merged([cells[level] for cells in bars])])
    return lines
