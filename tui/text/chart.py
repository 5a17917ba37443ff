"""An agent's context turn by turn, split into what was read from the cache and what was written to it."""

from itertools import accumulate, groupby

from tokwatch.core.judge.snapshot import Row
from tokwatch.core.read.calls import AFTER_COMPACTION, CONTEXT, READ
from tokwatch.core.words import amount
from tokwatch.tui.text.spans import Line, Span, clip, line_width
from tokwatch.tui.text.table import BARS

_AXIS = 6
_WIDEST_BAR = 4
_READ, _WRITE, _SUM = ("█", "read"), ("▒", "write"), ("•", "accent")
_COMPACTION, _REBUILD, _THRESHOLD = ("C", "accent bold"), ("R", "write bold"), ("▲", "warning")


def chart(row: Row, width: int, height: int, thresholds: tuple[int, ...]) -> list[Line]:
    """`height` lines of bars, then the axis with its marks, then turn numbers."""
    turns, room = row.turns, max(width - 2 * _AXIS, 1)
    count = len(turns)
    columns = min(room, count * _WIDEST_BAR) if count > room else count * min(room // count, _WIDEST_BAR)
    contexts, reads = turns.column(CONTEXT), turns.column(READ)
    read_so_far = list(accumulate(reads))
    top, all_reads = max(max(contexts), 1), max(read_so_far[-1], 1)
    marks = _marks(row, thresholds)
    grid: list[list[Span]] = []
    axis: list[Span] = []
    previous = -1
    for column in range(columns):
        first = column * count // columns
        bucket = range(first, max((column + 1) * count // columns, first + 1))
        marked = [turn for turn in bucket if turn in marks]
        turn = max(marked, key=lambda turn: marks[turn] != _THRESHOLD) if marked else bucket[-1]
        cells = _bar(contexts[turn] / top * height, min(reads[turn], contexts[turn]) / top * height, height)
        if column % 2 == (columns - 1) % 2:
            level = min(read_so_far[bucket[-1]] * height // all_reads, height - 1)
            cells[level] = (_SUM[0], f"{cells[level][1]} reverse") if cells[level][0] in "█▇▆▅▒" else _SUM
        grid.append(cells)
        axis.append(marks[turn] if marked and turn != previous else ("─", "dim"))
        previous = turn
    lines: list[Line] = []
    for level in reversed(range(height)):
        labelled = level == height - 1 or (height >= 6 and level == height // 2 - 1)
        part = (level + 1) / height
        scale = (f"{amount(top * part):>5}┤" if labelled else "     │", "dim")
        sum_scale = (f" {amount(read_so_far[-1] * part)}" if labelled else "", "accent")
        lines.append([scale, *_merged([cells[level] for cells in grid]), sum_scale])
    last = f"turn {count}"
    numbers = "1" + last.rjust(columns - 1) if columns > len(last) + 1 else last
    return [*lines, [("    0└", "dim"), *_merged(axis)], [(" " * _AXIS + numbers, "dim")]]


def legend(row: Row, width: int, thresholds: tuple[int, ...]) -> list[Line]:
    used = set(_marks(row, thresholds).values())
    items = [(_READ, "cache read"), (_WRITE, "written"), (_SUM, "reads so far")]
    marks = [(_REBUILD, "rebuild"), (_COMPACTION, "compaction"), (_THRESHOLD, "turn limit")]
    lines: list[list[Span]] = [[]]
    for symbol, meaning in items + [item for item in marks if item[0] in used]:
        if lines[-1] and line_width(lines[-1]) + 2 + len(meaning) > width:
            lines.append([])
        lines[-1] += [symbol, (f" {meaning}  ", "dim")]
    return [clip([*line[:-1], (line[-1][0].rstrip(), "dim")], width) for line in lines]


def _marks(row: Row, thresholds: tuple[int, ...]) -> dict[int, Span]:
    marks = {turn - 1: _THRESHOLD for turn in thresholds if 0 < turn <= len(row.turns) and row.role != "controller"}
    marks |= {rebuild.turn - 1: _REBUILD for rebuild in row.rebuilds}
    return marks | {turn: _COMPACTION for turn, flag in enumerate(row.turns.column(AFTER_COMPACTION)) if flag}


def _bar(context: float, read: float, height: int) -> list[Span]:
    """From the bottom up. Both measures are in cells."""
    cells = []
    for level in range(height):
        filled = min(context - level, 1)
        eighths = max(round(filled * len(BARS)), int(level == 0))
        mostly_read = read - level >= filled / 2
        if eighths < 1:
            cells.append((" ", ""))
        elif eighths == len(BARS):
            cells.append(_READ if mostly_read else _WRITE)
        else:
            cells.append((BARS[eighths - 1], "read" if mostly_read else "write"))
    return cells


def _merged(cells: list[Span]) -> list[Span]:
    return [("".join(text for text, _ in run), style) for style, run in groupby(cells, key=lambda cell: cell[1])]
