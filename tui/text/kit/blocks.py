"""A page as headings, sentences and tables, which print as lines for a terminal or as Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from tokwatch.tui.text.kit import markdown
from tokwatch.tui.text.kit.grid import Column, bar, grid, grids
from tokwatch.tui.text.kit.spans import BLANK, Line, Span, flow, heading, line_width, wrap

Link = tuple[str, str]  # a session, and an agent or nothing

_LONGEST_BAR, _SHORTEST_BAR = 24, 4


class Heading(NamedTuple):
    title: str


class Sentence(NamedTuple):
    text: str
    style: str = ""
    is_item: bool = False


class PhraseRow(NamedTuple):
    """A row of short styled phrases with a separator between them, such as "3 sessions · 120 calls"."""

    phrases: list[Span]
    separator: Span = " · ", "dim"


class Table(NamedTuple):
    columns: list[Column]
    rows: list[list[str]]
    bars: Sequence[float] = ()  # from 0 to 1, for the first rows
    links: Sequence[Link] = ()
    styles: Sequence[str] = ()  # for each row; an empty one leaves the columns their own


class NumberedItem(NamedTuple):
    """An entry of a numbered list: a title, and blocks that are indented under it."""

    number: int
    title: str
    body: "list[Block]"


class CodeBlock(NamedTuple):
    text: str


Block = Heading | Sentence | PhraseRow | Table | NumberedItem | CodeBlock
GAP = Sentence("")


def as_lines(blocks: list[Block], width: int, every_column: bool = False) -> tuple[list[Line], dict[int, Link]]:
    """Lays blocks out for a terminal. Returns the lines, and maps line numbers to the session or agent each opens."""
    lines: list[Line] = []
    links: dict[int, Link] = {}
    for block in blocks:
        if isinstance(block, Heading):
            lines += [BLANK, heading(block.title, width)] if lines else [heading(block.title, width)]
        elif isinstance(block, Sentence):
            lines += wrap(block.text, width, block.style, ("• " if block.is_item else "", "accent"))
        elif isinstance(block, PhraseRow):
            lines += flow([[phrase] for phrase in block.phrases], block.separator, width)
        elif isinstance(block, Table):
            first, *rest = (
                grids(block.columns, block.rows, width) if every_column else [grid(block.columns, block.rows, width)]
            )
            lines += _with_styles_and_bars(block, first, width)
            links |= dict(enumerate(block.links, len(lines) - len(block.rows)))
            lines += [line for more in rest for line in (BLANK, *more)]
        elif isinstance(block, NumberedItem):
            lead = f"{block.number}. "
            lines += [BLANK] * (block.number > 1) + wrap(block.title, width, "bold", (lead, "bold"))
            lines += [[(" " * len(lead), ""), *line] for line in as_lines(block.body, width - len(lead))[0]]
        else:
            lines += [line for text in block.text.split("\n") for line in wrap(text, width, "accent", ("  ", ""))]
    return lines, links


def as_markdown(title: str, blocks: list[Block]) -> str:
    return "\n\n".join([f"# {title}", *filter(None, _markdown_paragraphs(blocks))]) + "\n"


def _markdown_paragraphs(blocks: list[Block]) -> list[str]:
    paragraphs: list[str] = []
    for block in blocks:
        match block:
            case Heading(title):
                paragraphs.append(f"## {markdown.escaped(title)}")
            case Sentence(text, is_item=True) if paragraphs and paragraphs[-1].startswith("- "):
                paragraphs[-1] += f"\n- {markdown.escaped(text)}"
            case Sentence(text, is_item=True):
                paragraphs.append(f"- {markdown.escaped(text)}")
            case Sentence(text, style):
                paragraphs.append(f"**{markdown.escaped(text)}**" if style == "bold" else markdown.escaped(text))
            case PhraseRow(phrases, separator):
                paragraphs.append(markdown.escaped(separator[0].join(text for text, _ in phrases)))
            case Table(columns, rows):
                paragraphs.append("\n".join(markdown.table(columns, rows)))
            case NumberedItem(_, title, body):
                paragraphs += [f"### {markdown.escaped(title)}", *_markdown_paragraphs(body)]
            case CodeBlock(text):
                paragraphs.append("\n".join(markdown.code_block(text)))
    return paragraphs


def _with_styles_and_bars(table: Table, lines: list[Line], width: int) -> list[Line]:
    """Gives the table's rows their styles, and adds bars in what room is left."""
    for index, style in enumerate(table.styles, len(lines) - len(table.rows)):
        lines[index] = [(text, style or own) for text, own in lines[index]]
    room = min(width - line_width(lines[-1]) - 2, _LONGEST_BAR)
    if room >= _SHORTEST_BAR:
        for index, length in enumerate(table.bars, len(lines) - len(table.rows)):
            lines[index] = [*lines[index], ("  " + bar(length, 1, room), "read")]
    return lines
