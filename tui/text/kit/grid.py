"""Lays out small tables. If one is too wide, its name column shrinks and other columns are dropped from the right."""

from collections.abc import Sequence
from typing import NamedTuple

from tokwatch.tui.text.kit.spans import Line, Span, clip, ljust, width_of

_GAP = 2
_SHORTEST_NAME = 16


class Column(NamedTuple):
    title: str
    is_text: bool = False
    style: str = ""


def grid(columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int, name: int = 0) -> list[Line]:
    """Lays out a table: a header, unless all titles are empty, then the rows. Column number `name` is cut to fit."""
    widths = _column_widths(columns, rows)
    shown = _columns_that_fit(widths, width, name)
    widths[name] = max(min(widths[name], _room_for_names(widths, shown, width, name)), 1)

    def line(cells: Sequence[str], style: str | None) -> Line:
        spans: list[Span] = []
        for index in shown:
            column = columns[index]
            text = ljust(cells[index], widths[index]) if column.is_text else cells[index].rjust(widths[index])
            gap = " " * _GAP if spans else ""
            spans.append((gap + text, column.style if style is None else style))
        return clip(spans, width)

    titles = [column.title.splitlines() for column in columns]
    height = max(len(titles[index]) for index in shown) if shown else 0
    padded = [[""] * (height - len(title)) + title for title in titles]
    head = [line([title[number] for title in padded], "dim") for number in range(height)]
    return head + [line(row, None) for row in rows]


def grids(columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int) -> list[list[Line]]:
    """Lays out a table as several if it is too wide. Each further table repeats the first column."""
    widths = _column_widths(columns, rows)
    taken = _columns_that_fit(widths, width, 0)[-1] + 1
    first = grid(columns, rows, width)
    if not any(widths[taken:]):
        return [first]
    return [first, *grids([columns[0], *columns[taken:]], [[row[0], *row[taken:]] for row in rows], width)]


def _column_widths(columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> list[int]:
    titles = [max(column.title.split("\n"), key=width_of) for column in columns]
    return [max(map(width_of, cells)) for cells in zip(titles, *rows, strict=True)]


def _columns_that_fit(widths: list[int], width: int, name: int) -> list[int]:
    shown = [index for index, needed in enumerate(widths) if needed]
    while len(shown) > 2 and _room_for_names(widths, shown, width, name) < min(widths[name], _SHORTEST_NAME):
        shown.remove(next(index for index in reversed(shown) if index != name))
    return shown


def _room_for_names(widths: list[int], shown: list[int], width: int, name: int) -> int:
    return width - sum(widths[index] + _GAP for index in shown if index != name)


def bar(part: float, whole: float, width: int) -> str:
    eighths = round(part / whole * width * 8) if whole else 0
    if not eighths and part > 0:
        eighths = 1
    return "█" * (eighths // 8) + ["", *"▏▎▍▌▋▊▉"][eighths % 8]
