"""Lines of styled text. Nothing here is ever parsed as markup, so transcript text stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from tokwatch.core.words import JOINERS

Span = tuple[str, str]  # the text, and the names of its styles with spaces between
Line = Sequence[Span]

BLANK: Line = ()
DOT: Span = (" · ", "dim")
_ANSI = {
    "bold": "1",
    "dim": "2",
    "reverse": "7",
    "selected": "7",
    "critical": "1;31",
    "failed": "31",
    "good": "32",
    "warning": "33",
    "write": "35",
    "accent": "36",
    "read": "34",
}
_OWN_SYMBOLS = frozenset(map(chr, range(32, 127))) | frozenset("·×–−…›•≈←↑→↓↩↻⏎─│├└┤▁▂▃▄▅▆▇█▏▎▍▌▋▊▉▒■▲○●✓✗")
# Rich gives no width to the character after a joiner. That is right only within an emoji.
_EMOJI = "\u2190-\u2bff\ufe0f\U0001f000-\U0001faff"
_JOINER_OUTSIDE_EMOJI = f"(?<![{_EMOJI}])\u200d|\u200d(?![{_EMOJI}])"


def width_of(text: str) -> int:
    if text.isascii() or _OWN_SYMBOLS.issuperset(text):
        return len(text)
    from rich.cells import cell_len  # slow to import, and the status line seldom needs it

    return cell_len(re.sub(_JOINER_OUTSIDE_EMOJI, "", text))


def line_width(line: Line) -> int:
    return sum(width_of(text) for text, _ in line)


def fit(text: str, width: int) -> str:
    """The text, cut with an ellipsis if it is wider than `width`."""
    return text if width_of(text) <= width else _with_ellipsis(text, width)


def _with_ellipsis(text: str, width: int) -> str:
    return _prefix_within(text, width - 1).rstrip(f" {JOINERS}") + "…" if width > 0 else ""


def ljust(text: str, width: int) -> str:
    """The text in exactly `width` columns: cut, or padded on the right."""
    text = fit(text, width)
    return text + " " * (width - width_of(text))


def first_fitting(choices: Iterable[str], width: int) -> str:
    """The first of the choices that fits the width, or else the last one, cut. Give them from long to short."""
    choice = ""
    for choice in choices:
        if width_of(choice) <= width:
            break
    return fit(choice, width)


def clip(line: Line, width: int) -> Line:
    if line_width(line) <= width:
        return line
    clipped: list[Span] = []
    for text, style in line:
        if width_of(text) >= width:
            return [*clipped, (_with_ellipsis(text, width), style)]
        clipped.append((text, style))
        width -= width_of(text)
    return clipped


def justify(start: Line, end: Line, width: int) -> Line:
    """A line with `start` at the left edge and `end` at the right. If both do not fit, `start` is cut."""
    end = clip(end, width)
    gap = 2 if end else 0
    start = clip(start, max(width - line_width(end) - gap, 0))
    return [*start, (" " * (width - line_width(start) - line_width(end)), ""), *end]


def selection_bar(line: Line, width: int) -> Line:
    """The line padded to the width and styled as the row under the cursor."""
    padded = [*line, (" " * (width - line_width(line)), "")]
    return [(text, f"{style} selected".strip()) for text, style in padded]


def wrap(text: str, width: int, style: str = "", lead: Span = ("", "")) -> list[Line]:
    """Wraps text at spaces. The first line begins with `lead`, and later lines are indented by its width."""
    indent = width_of(lead[0])
    room, rows, row = max(width - indent, 2), [], ""
    for word in text.split(" "):
        if row and width_of(row) + 1 + width_of(word) > room:
            rows.append(row)
            row = ""
        row = f"{row} {word}" if row else word
        while width_of(row) > room:
            rows.append(_prefix_within(row, room))
            row = row[len(rows[-1]) :]
    return [[(" " * indent, "") if index else lead, (text, style)] for index, text in enumerate([*rows, row])]


def flow(items: Iterable[Line], separator: Span, width: int) -> list[Line]:
    """Joins the items with the separator, and starts a new line where the next item does not fit."""
    lines: list[Line] = []
    for item in items:
        if lines and line_width(joined := [*lines[-1], separator, *item]) <= width:
            lines[-1] = joined
        else:
            lines.append(clip(item, width))
    return lines


def fact_lines(facts: Iterable[Span], width: int) -> list[Line]:
    """Joins short phrases with " · ", skipping empty ones, and wraps them onto as many lines as they need."""
    return flow([[fact] for fact in facts if fact[0]], DOT, width)


def heading(title: str, width: int) -> Line:
    return with_rule([(fit(title, width), "bold")], width)


def with_rule(line: Line, width: int) -> Line:
    """The line, followed by a horizontal rule up to `width`."""
    return [*line, ((" " + "─" * width)[: width - line_width(line)], "dim")]


def under_headings(sections: Mapping[str, Sequence[Line]], width: int) -> list[Line]:
    """Joins the sections into one list of lines, each under a blank line and its title. Empty ones are skipped."""
    return [line for title, body in sections.items() if body for line in (BLANK, heading(title, width), *body)]


def padded(lines: list[Line], height: int) -> list[Line]:
    """Exactly `height` lines: cut at the end, or filled with blank ones."""
    return lines[:height] + [BLANK] * (height - len(lines))


def usable_size(width: int, height: int) -> tuple[int, int]:
    """The size to lay a screen out for. A pane that is smaller than any layout shows the top left corner."""
    return max(width, 12), max(height, 4)


def scrolled_top(top: int, room: int, count: int, index: int | None) -> int:
    """The first of `count` lines to show in a view of `room`: the nearest to `top` that keeps line `index` in view."""
    if index is not None:
        top = min(max(top, index - room + 1), index)
    return max(min(top, count - room), 0)


def plain(line: Line) -> str:
    return "".join(text for text, _ in line).rstrip()


def ansi_text(line: Line) -> str:
    return "".join(
        f"\x1b[{';'.join(_ANSI[name] for name in style.split())}m{text}\x1b[0m" if style and text.strip() else text
        for text, style in line
    ).rstrip()


def _prefix_within(text: str, width: int) -> str:
    text = text[: max(width, 0)]
    while width_of(text) > width:
        text = text[:-1]
    return text


def merged(cells: list[Span]) -> list[Span]:
    """Joins neighbouring spans that have the same style."""
    return [("".join(text for text, _ in run), style) for style, run in groupby(cells, key=lambda cell: cell[1])]
