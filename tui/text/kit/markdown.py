"""Writes Markdown for sharing. Transcript text is escaped, so that it never becomes formatting or a link."""

import re
from collections.abc import Sequence

from tokwatch.tui.text.kit.grid import Column

# GitHub finds addresses, mentions, issue numbers and emoji even behind backslashes, but never in a code span.
_LINKED = re.compile(r"://|www\.|mailto:|xmpp:|@\w|#\d|\bgh-\d|:[\w+-]*[a-z+][\w+-]*:", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escaped(text: str) -> str:
    """Escapes text as one line that is safe in a paragraph, a heading, a list item and a table's cell."""
    words = _CONTROL.sub(" ", text).split()
    line = " ".join(_as_code(word) if _LINKED.search(word) else _backslashed(word) for word in words)
    return re.sub(r"^(\d*)((?<!\d)[-+=]|(?<=\d)[.)](?= |$))", r"\1\\\2", line)


def table(columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a Markdown table, with cells escaped and numbers right-aligned. Indentation is shown as dots."""

    def dotted(cell: str) -> str:
        return "· " * ((len(cell) - len(cell.lstrip(" "))) // 2) + cell

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    return [
        line([escaped(column.title) for column in columns]),
        line([":--" if column.is_text else "--:" for column in columns]),
        *(line([escaped(dotted(cell)) for cell in row]) for row in rows),
    ]


def code_block(text: str) -> list[str]:
    """The text as a fenced Markdown code block. The fence is longer than any run of backticks in the text."""
    fence = "`" * max(3, _longest_backtick_run(text) + 1)
    return [fence, *_CONTROL.sub("", text).splitlines(), fence]


def _backslashed(word: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&#$]", r"\\\g<0>", word)


def _as_code(word: str) -> str:
    """Puts a word in code spans. A pipe ends a table's cell even inside one, so it goes between spans."""
    spans = []
    for piece in word.split("|"):
        ticks = "`" * (_longest_backtick_run(piece) + 1)
        padding = " " if "`" in piece else ""
        spans.append(f"{ticks}{padding}{piece}{padding}{ticks}" if piece else "")
    return "\\|".join(spans)


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
