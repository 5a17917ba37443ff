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
        Sentence(f"{amount(tree.tokens)} tokens of context · {estimate(tree.cost)}{_total_cost_phrase(tree, totals)}"),
        GAP,
        _tree_table(tree, width),
        GAP,
        Sentence(_METHOD, "dim"),
        *(Sentence(note, "warning") for note in notes),
        *suggestion_blocks(suggestions),
    ]


def _total_cost_phrase(tree: ProfilePart, totals: Totals) -> str:
    """A phrase with the total cost including output, which a profile omits, so that it matches `report` and `show`."""
    if tree.cost is None or totals.cost is None:
        return ""
    rest = "output and web searches" if totals.search_cost else "output"
    return f". With {rest}, {estimate(totals.cost)} in all"


def _tree_table(tree: ProfilePart, width: int) -> Table:
    """The profile's largest entries as a table, with names cut to fit. A narrow table has no SHARE column."""
    parts, is_wide, rows = list(_tree_rows(tree, tree)), width >= _NARROW, []
    room = width - (_BESIDE_NAMES if is_wide else _BESIDE_NARROW_NAMES)
    for lead, part in parts:
        times = f" ×{part.times}" if lead and part.times > 1 and not part.parts and not part.is_fold else ""
        name, share = lead + shortened(part.name, room - len(lead + times)) + times, percent(part.tokens, tree.tokens)
        rows.append([name, amount(part.tokens), share * is_wide, "–" if part.cost is None else dollars(part.cost)])
    columns = [Column("PART", is_text=True), Column("TOKENS"), Column("SHARE" * is_wide), Column("≈COST")]
    styles = ["dim" if part.is_fold else "" if lead else "bold" for lead, part in parts]
    return Table(columns, rows, [part.tokens / (tree.parts[0].tokens or 1) for _, part in parts], styles=styles)


def _tree_rows(
    parent: ProfilePart, whole: ProfilePart, level: int = 0, indent: str = ""
) -> Iterator[tuple[str, ProfilePart]]:
    """Yields (tree-line prefix, entry) for `parent`'s largest descendants, depth first. The rest become "N more"."""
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
        yield from _tree_rows(part, whole, level + 1, indent + ("  " if is_last else "│ ") if level else "")
