"""A profile as a short ranked tree, for a terminal or in Markdown."""

from collections.abc import Iterator

from msgspec.structs import replace

from tokwatch.core.model.profile import ProfilePart, Suggestion, summed
from tokwatch.core.model.totals import Totals
from tokwatch.core.words import amount, dollars, estimate, percent
from tokwatch.tui.text.kit.blocks import GAP, Block, Sentence, Table
from tokwatch.tui.text.kit.grid import Column
from tokwatch.tui.text.reports.suggestions import shortened, suggestion_blocks

_MOST_SHOWN = (8, 4, 3)  # by level
_SMALLEST_SHARE = (0.005, 0.01, 0.01)
_NARROW = 60
_BESIDE_NAMES, _BESIDE_NARROW_NAMES = 36, 17  # columns for the figures, and the bars
_METHOD = (
    "A part is charged on every call that carried it. The total and each turn's growth are exact. "
    "Within a turn, and within start-up, tokens are shared out by size. Dollars are list prices."
)


def profile_blocks(
    about: str, tree: ProfilePart, totals: Totals, suggestions: list[Suggestion], notes: list[str], width: int
) -> list[Block]:
    return [
        Sentence(about, "bold"),
        Sentence(f"{amount(tree.tokens)} tokens of context · {estimate(tree.cost)}{_rest_of_the_cost(tree, totals)}"),
        GAP,
        _tree_table(tree, width),
        GAP,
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


def _tree_table(tree: ProfilePart, width: int) -> Table:
    """The largest parts as a table whose names are cut for the width. A narrow one has no shares."""
    parts, is_wide, rows = list(_rows(tree, tree)), width >= _NARROW, []
    room = width - (_BESIDE_NAMES if is_wide else _BESIDE_NARROW_NAMES)
    for lead, part in parts:
        times = f" ×{part.times}" if lead and part.times > 1 and not part.parts and not part.is_fold else ""
        name, share = lead + shortened(part.name, room - len(lead + times)) + times, percent(part.tokens, tree.tokens)
        rows.append([name, amount(part.tokens), share * is_wide, "–" if part.cost is None else dollars(part.cost)])
    columns = [Column("PART", is_text=True), Column("TOKENS"), Column("SHARE" * is_wide), Column("≈COST")]
    styles = ["dim" if part.is_fold else "" if lead else "bold" for lead, part in parts]
    return Table(columns, rows, [part.tokens / (tree.parts[0].tokens or 1) for _, part in parts], styles=styles)


def _rows(
    parent: ProfilePart, whole: ProfilePart, level: int = 0, indent: str = ""
) -> Iterator[tuple[str, ProfilePart]]:
    """Yields the largest parts below a parent after their guides, depth first. The rest of each level is one part."""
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
        yield indent + ("└ " if is_last else "├ ") if level else "", part
        yield from _rows(part, whole, level + 1, indent + ("  " if is_last else "│ ") if level else "")
