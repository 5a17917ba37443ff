"""A page as headings, sentences and tables, which print as lines for a terminal or as Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from tokwatch.core.model.profile import Suggestion
from tokwatch.tui.text.kit import markdown
from tokwatch.tui.text.kit.grid import Column, bar, grid, grids
from tokwatch.tui.text.kit.spans import BLANK, Line, flow, heading, line_width, wrap
from tokwatch.tui.text.reports.suggestions import suggestion_paragraphs, suggestion_section

Link = tuple[str, str]  # a session, and an agent or nothing

_LONGEST_BAR, _SHORTEST_BAR = 24, 4


class Heading(NamedTuple):
    title: str


class Sentence(NamedTuple):
    text: str
    style: str = ""
    is_item: bool = False


class Facts(NamedTuple):
    """Short phrases in a row, each with its style."""

    phrases: list[tuple[str, str]]


class Table(NamedTuple):
    columns: list[Column]
    rows: list[list[str]]
    bars: Sequence[float] = ()  # from 0 to 1, for the first rows
    links: Sequence[Link] = ()
    has_total: bool = False


class Suggestions(NamedTuple):
    best: Sequence[Suggestion]


class Gap(NamedTuple):
    pass


Block = Heading | Sentence | Facts | Table | Suggestions | Gap


def as_lines(blocks: list[Block], width: int, every_column: bool = False) -> tuple[list[Line], dict[int, Link]]:
    """The lines, and what some of them stand for."""
    lines: list[Line] = []
    links: dict[int, Link] = {}
    for block in blocks:
        if isinstance(block, Heading):
            lines += [BLANK, heading(block.title, width)] if lines else [heading(block.title, width)]
        elif isinstance(block, Sentence):
            lines += wrap(block.text, width, block.style, ("• " if block.is_item else "", "accent"))
        elif isinstance(block, Facts):
            lines += flow([[phrase] for phrase in block.phrases], (" · ", "dim"), width)
        elif isinstance(block, Table):
            first, *rest = (
                grids(block.columns, block.rows, width) if every_column else [grid(block.columns, block.rows, width)]
            )
            lines += _decorated(block, first, width)
            links |= dict(enumerate(block.links, len(lines) - len(block.rows)))
            lines += [line for more in rest for line in (BLANK, *more)]
        elif isinstance(block, Suggestions):
            lines += suggestion_section(block.best, width)
        else:
            lines.append(BLANK)
    return lines, links


def as_markdown(title: str, blocks: list[Block]) -> str:
    paragraphs = [f"# {title}"]
    for block in blocks:
        if isinstance(block, Heading):
            paragraphs.append(f"## {markdown.escaped(block.title)}")
        elif isinstance(block, Sentence):
            text = markdown.escaped(block.text)
            if block.is_item and paragraphs[-1].startswith("- "):
                paragraphs[-1] += f"\n- {text}"
            elif block.is_item:
                paragraphs.append(f"- {text}")
            else:
                paragraphs.append(f"**{text}**" if block.style == "bold" else text)
        elif isinstance(block, Facts):
            paragraphs.append(markdown.escaped(" · ".join(text for text, _ in block.phrases)))
        elif isinstance(block, Table):
            paragraphs.append("\n".join(markdown.table(block.columns, block.rows)))
        elif isinstance(block, Suggestions):
            paragraphs += suggestion_paragraphs(block.best)
    return "\n\n".join(paragraphs) + "\n"


def _decorated(table: Table, lines: list[Line], width: int) -> list[Line]:
    """With its total in bold, and with bars in what room is left."""
    if table.has_total:
        lines[-1] = [(text, "bold") for text, _ in lines[-1]]
    room = min(width - line_width(lines[-1]) - 2, _LONGEST_BAR)
    if room >= _SHORTEST_BAR:
        for index, length in enumerate(table.bars, len(lines) - len(table.rows)):
            lines[index] = [*lines[index], ("  " + bar(length, 1, room), "read")]
    return lines
