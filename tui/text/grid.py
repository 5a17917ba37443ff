"""Small tables of figures. One column of names takes what room is left; the others leave from the right."""

from collections.abc import Sequence
from typing import NamedTuple

from tokwatch.tui.text.spans import Line, Span, clip, left, width_of

_GAP = 2
_SHORTEST_NAME = 16


class Column(NamedTuple):
    title: str
    is_text: bool = False
    style: str = ""


def grid(columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int, name: int = 0) -> list[Line]:
    """The titles, unless all are empty, and then a line for each row."""
    titles = [column.title for column in columns]
    widths = [max(map(width_of, cells)) for cells in zip(titles, *rows, strict=True)]
    shown = [index for index, needed in enumerate(widths) if needed]

    def room_for_names() -> int:
        return width - sum(widths[index] + _GAP for index in shown if index != name)

    while len(shown) > 2 and room_for_names() < min(widths[name], _SHORTEST_NAME):
        shown.remove(next(index for index in reversed(shown) if index != name))
    widths[name] = max(min(widths[name], room_for_names()), 1)

    def line(cells: Sequence[str], style: str | None) -> Line:
        spans: list[Span] = []
        for index in shown:
            column = columns[index]
            text = left(cells[index], widths[index]) if column.is_text else cells[index].rjust(widths[index])
            gap = " " * _GAP if spans else ""
            spans.append((gap + text, column.style if style is None else style))
        return clip(spans, width)

    body = [line(row, None) for row in rows]
    return [line(titles, "dim"), *body] if any(titles) else body


def bar(part: float, whole: float, width: int) -> str:
    eighths = round(part / whole * width * 8) if whole else 0
    return "█" * (eighths // 8) + ["", *"▏▎▍▌▋▊▉"][eighths % 8] or ("▏" if part > 0 else "")
