"""A profile as a flame graph with its root on top, as a ranked list, and as text to copy."""

from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from tokwatch.core.model.profile import ProfilePart, summed
from tokwatch.core.words import amount, clean, estimate, percent, plural
from tokwatch.tui.text.kit.grid import Column, bar, grid
from tokwatch.tui.text.kit.spans import Line, Span, fact_lines, first_fitting, fit, ljust, plain, width_of

_NARROWEST_CELL = 5  # an edge and four letters
_COLOURS = ("accent", "warning", "good", "write")
_COLUMNS = [Column("PART", is_text=True), *map(Column, ("TOKENS", "SHARE", "    COST", "TIMES", " SIZE"))]
_FIGURES_WIDTH = 41
_EDGE, _CURSOR = "▏", "▶"
METHOD = "Each turn's tokens are exact. Its growth is shared out by size."


class FlameNode:
    """A flame-graph node. If `first` is set, it is an "N more" node for its parent's children from that index."""

    def __init__(
        self, part: ProfilePart, parent: "FlameNode | None" = None, rank: int = 0, first: int | None = None
    ) -> None:
        self.part, self.parent, self.rank, self.first = part, parent, rank, first
        self._gathered: dict[int, FlameNode] = {}

    @cached_property
    def name(self) -> str:
        return clean(self.part.name, 300)

    @cached_property
    def children(self) -> "list[FlameNode]":
        if self.parent and self.first is not None:
            return self.parent.children[self.first :]
        return [FlameNode(part, self, rank) for rank, part in enumerate(self.part.parts)]

    @property
    def lineage(self) -> "list[FlameNode]":
        """The nodes from the root down to this one."""
        return [*self.parent.lineage, self] if self.parent else [self]

    @property
    def key(self) -> tuple[str, str]:
        """A key that identifies this node among its siblings, even after their order has changed."""
        origin = self.part.origin
        return (origin.agent, origin.call.start.id) if origin else ("", self.part.name)

    @property
    def colour(self) -> str:
        """The colour that this node takes from its top-level ancestor."""
        top = self.lineage[:2][-1]
        return _COLOURS[top.rank % len(_COLOURS)] if top.parent and top.first is None else "dim"

    def lump_from(self, first: int) -> "FlameNode":
        """Returns one node, such as "12 more", that sums this node's children from index `first` on."""
        if first not in self._gathered:
            parts = self.part.parts[first:]
            name = f"{len(parts):,} more" if first else plural(len(parts), "part")
            self._gathered[first] = FlameNode(summed(name, parts), self, first=first)
        return self._gathered[first]

    def counterpart_in(self, root: "FlameNode") -> "FlameNode":
        """Finds the same part in a newer profile, or else its nearest ancestor that is still there."""
        found = root
        for old in self.lineage[1:]:
            if old.first is not None:
                return found.lump_from(old.first) if old.first < len(found.children) else found
            same = next((child for child in found.children if child.key == old.key), None)
            if same is None:
                break
            found = same
        return found


class FlameCell(NamedTuple):
    node: FlameNode
    x: int
    width: int

    def covers(self, x: int) -> bool:
        return self.x <= x < self.x + self.width


def lay_out(top: FlameNode, width: int, levels: int) -> list[list[FlameCell]]:
    """Places the flame graph's cells: a row of them for each level, from `top` down."""
    rows = [[FlameCell(top, 0, width)]]
    while len(rows) < levels and (row := [below for cell in rows[-1] for below in _cells_below(cell)]):
        rows.append(row)
    return rows


def _cells_below(cell: FlameCell) -> Iterator[FlameCell]:
    node, whole = cell.node, cell.node.part.tokens
    if node.first is not None or cell.width < _NARROWEST_CELL or not whole:
        return
    parts = node.part.parts
    readable = len(list(takewhile(lambda part: part.tokens * cell.width >= _NARROWEST_CELL * whole, parts)))
    shown = node.children if len(parts) - readable < 2 else [*node.children[:readable], node.lump_from(readable)]
    start, so_far = 0, 0
    for child in shown:
        so_far += child.part.tokens
        # The last one keeps a column, however small it is.
        stop = min(round(so_far * cell.width / whole), cell.width if child is shown[-1] else cell.width - 1)
        yield FlameCell(child, cell.x + start, stop - start)
        start = stop


def graph_lines(rows: list[list[FlameCell]], highlighted: FlameNode, whole: int) -> list[Line]:
    """Draws the flame graph. Each level has a line of names and a line of figures."""
    lines: list[Line] = []
    for row in rows:
        names: list[Span] = []
        figures: list[Span] = []
        end = 0
        for node, x, width in row:
            is_filled = node.parent is not None and node.first is None
            style = "bold reverse" if node is highlighted else f"{node.colour} reverse" if is_filled else node.colour
            tokens, share = amount(node.part.tokens), percent(node.part.tokens, whole)
            gap, room, end = (" " * (x - end), ""), width - 1, x + width
            figure = first_fitting((f"{tokens} · {share}", f"{tokens} {share}", share, ""), room)
            edge = _CURSOR if node is highlighted else _EDGE
            names += [gap, (edge + ljust(_label(node, room), room), style)]
            figures += [gap, (_EDGE + ljust(figure, room), style)]
        lines += [names, figures]
    return lines


def _label(node: FlameNode, width: int) -> str:
    """The node's name, cut to the width. A path is shortened to its file name first."""
    name = node.name
    if node.first is not None:
        return first_fitting((name, f"+{len(node.part.parts):,}", "…"), width)
    if width_of(name) <= width or " " in name:
        return fit(name, width)
    file = name.replace("\\", "/").rstrip("/").rpartition("/")[2] or name
    return fit(name, width) if file == name else first_fitting((f"…/{file}", file), width)


def breadcrumbs(node: FlameNode, width: int) -> str:
    """The names from the root down to a part, as "a › b › c". The first ones are left out if it is too wide."""
    names = [each.name for each in node.lineage[1:] or [node]]
    endings = ("… › " * bool(start) + " › ".join(names[start:]) for start in range(len(names)))
    return first_fitting((*endings, _label(node, width)), width)


def node_stats_lines(node: FlameNode, whole: int, width: int) -> list[Line]:
    part = node.part
    facts = [(f"{amount(part.tokens)} tokens with re-reads", "bold"), (percent(part.tokens, whole), "")]
    if part.cost is not None:  # the agent's cost elsewhere on screen includes its output
        facts.append((estimate(part.cost) if node.parent else f"{estimate(part.cost)} without output", ""))
    if part.times == 1:
        facts.append((f"{amount(part.size)} came in once", ""))
    elif part.times:
        facts.append((f"{amount(part.size)} came in as {part.times:,} pieces", ""))
    return fact_lines(facts, width)


def list_lines(nodes: list[FlameNode], selected: FlameNode, largest: int, whole: int, width: int) -> list[Line]:
    """Draws nodes as a ranked table with a header. Columns that do not fit are dropped from the right."""
    bar_width = min(width // 6, 24)
    name_width = min(max(width - bar_width - _FIGURES_WIDTH, 16), 64)  # fixed, so that scrolling moves no column
    rows = [[ljust(_label(node, name_width), name_width), *_number_cells(node.part, whole)] for node in nodes]
    lines = grid(_COLUMNS, rows, width - bar_width - 1)
    for place, node in enumerate(nodes, 1):
        drawn = bar(node.part.tokens, largest, bar_width) if node.first is None else ""
        # A bar in reverse would show as a hole, so the cursor stops short of it.
        lines[place] = [(plain(lines[place]), "bold reverse" if node is selected else ""), (f" {drawn}", node.colour)]
    return lines


def _number_cells(part: ProfilePart, whole: int) -> list[str]:
    return [amount(part.tokens), percent(part.tokens, whole), estimate(part.cost), f"{part.times:,}", amount(part.size)]


def indented_text(node: FlameNode, whole: int) -> str:
    def lines(part: ProfilePart, depth: int) -> Iterator[str]:
        figures = f"{amount(part.tokens):>6} {percent(part.tokens, whole):>5} {estimate(part.cost):>9}"
        yield f"{figures}  {'  ' * depth}{clean(part.name, 300)}"
        for below in part.parts:
            yield from lines(below, depth + 1)

    return "\n".join([*lines(node.part, 0), "", METHOD])
