"""A profile as a short ranked tree, for a terminal or in Markdown."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tokwatch.core.model.profile import ProfilePart, Suggestion, summed
from tokwatch.core.model.totals import Totals
from tokwatch.core.words import amount, dollars, estimate, percent
from tokwatch.tui.text.kit.blocks import Block, Gap, Sentence, Table
from tokwatch.tui.text.kit.grid import Column, bar
from tokwatch.tui.text.kit.spans import Line, left, width_of
from tokwatch.tui.text.reports.suggestions import shortened, suggestion_blocks

_MOST_SHOWN = (8, 4, 3)  # by level
_SMALLEST_SHARE = (0.005, 0.01, 0.01)
_NARROW, _BAR = 60, 10
_METHOD = (
    "A part is charged on every call that carried it. The total and each turn's growth are exact. "
    "Within a turn, and within start-up, tokens are shared out by size. Dollars are list prices."
)


class _Row(NamedTuple):
    part: ProfilePart
    level: int
    lead: str


def profile_blocks(
    about: str, tree: ProfilePart, totals: Totals, suggestions: list[Suggestion], notes: list[str]
) -> list[Block]:
    columns = [Column("Part", is_text=True), Column("Tokens"), Column("Share"), Column("≈Cost")]
    rows = [[row.lead.replace("  ", "· ") + row.part.name, *_figures(row.part, tree)] for row in _rows(tree, tree)]
    return [
        Sentence(about, "bold"),
        Sentence(f"{amount(tree.tokens)} tokens of context · {estimate(tree.cost)}{_rest_of_the_cost(tree, totals)}"),
        Gap(),
        Table(columns, rows, draw=partial(_tree_lines, tree)),
        Gap(),
        Sentence(_METHOD, "dim"),
        *(Sentence(note, "warning") for note in notes),
        *suggestion_blocks(suggestions),
    ]


def _rest_of_the_cost(tree: ProfilePart, totals: Totals) -> str:
    """Says how the context's dollars add up to those that `report` and `show` give for the same calls."""
    if tree.cost is None or totals.cost is None:
        return ""
    rest = "output and web searches" if totals.search_cost else "output"
    return f". With {rest}, {estimate(totals.cost)} in all"


def _figures(part: ProfilePart, whole: ProfilePart) -> list[str]:
    return [amount(part.tokens), percent(part.tokens, whole.tokens), "–" if part.cost is None else dollars(part.cost)]


def _tree_lines(tree: ProfilePart, width: int) -> Iterator[Line]:
    rows, is_wide = list(_rows(tree, tree)), width >= _NARROW
    table = [["TOKENS", "SHARE", "≈COST"], *(_figures(row.part, tree) for row in rows)]
    shown = (0, 1, 2) if is_wide else (0, 2)
    widths = {column: max(len(cells[column]) for cells in table) + 1 + is_wide for column in shown}
    titles, *figures = ("".join(cells[column].rjust(widths[column]) for column in shown) for cells in table)
    room = width - len(titles) - (_BAR + 2 if is_wide else 0)
    room = min(room, max((width_of(row.lead + row.part.name + _repeat_count(row.part)) for row in rows), default=0) + 1)
    yield [(left("PART", room) + titles, "dim")]
    for (part, level, lead), cells in zip(rows, figures, strict=True):
        style, times = "dim" if part.is_fold else "" if level else "bold", _repeat_count(part) if level else ""
        name = shortened(part.name, room - len(lead) - len(times))
        line = [(lead, "dim"), (name, style), (left(times, room - len(lead) - width_of(name)), "dim"), (cells, style)]
        yield [*line, (f"  {bar(part.tokens, tree.parts[0].tokens, _BAR)}", "read")] if is_wide else line


def _repeat_count(part: ProfilePart) -> str:
    return f" ×{part.times}" if part.times > 1 and not part.parts and not part.is_fold else ""


def _rows(parent: ProfilePart, whole: ProfilePart, level: int = 0, indent: str = "") -> Iterator[_Row]:
    """Yields the largest parts below a parent, depth first, with the rest of each level as one row."""
    if level == len(_MOST_SHOWN):
        return
    large = (part for part in parent.parts if part.tokens >= _SMALLEST_SHARE[level] * whole.tokens)
    shown = [part for part in large if not part.is_fold][: _MOST_SHOWN[level]]
    rest = parent.parts[len(shown) :]
    if shown and rest:
        name = f"{len(rest)}+ more" if rest[-1].is_fold else f"{len(rest)} more"
        shown.append(rest[0] if len(rest) == 1 else replace(summed(name, rest), parts=[], is_fold=True))
    for part in shown:
        is_last = part is shown[-1]
        yield _Row(part, level, indent + ("└ " if is_last else "├ ") if level else "")
        yield from _rows(part, whole, level + 1, indent + ("  " if is_last else "│ ") if level else "")
