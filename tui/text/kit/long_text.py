"""Wraps transcript text of any length, keeping its indentation. Lines are built lazily, when they are accessed."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import overload

from tokwatch.core.words import printable
from tokwatch.tui.text.kit.spans import Line, clip, wrap

_WRAPPED_BY_WORD = 100_000  # characters. A longer text is cut by count, which needs no look at each word.
_LONGEST_PARAGRAPH = 5_000
_MAY_BE_WIDE = re.compile("[^\x00-\u10ff\u2010-\u22ff\u2500-\u25fc]")


class LazyLines(Sequence[Line]):
    def __init__(self, count: int, make: Callable[[int], Line]) -> None:
        self._indexes, self._make = range(count), make

    def __len__(self) -> int:
        return len(self._indexes)

    @overload
    def __getitem__(self, index: int) -> Line: ...
    @overload
    def __getitem__(self, index: slice) -> list[Line]: ...
    def __getitem__(self, index: int | slice) -> Line | list[Line]:
        if isinstance(index, slice):
            return [self._make(each) for each in self._indexes[index]]
        return self._make(self._indexes[index])


def concat_lines(parts: Sequence[Sequence[Line]]) -> LazyLines:
    starts = [0, *accumulate(map(len, parts))]

    def make(index: int) -> Line:
        part = bisect_right(starts, index) - 1
        return parts[part][index - starts[part]]

    return LazyLines(starts[-1], make)


def wrap_long(text: str, width: int, style: str = "") -> Sequence[Line]:
    """Wraps text of any length to the width, and keeps each line's indentation."""
    lines = printable(text).expandtabs(4).rstrip().splitlines()
    if len(text) > _WRAPPED_BY_WORD:
        return _wrap_by_characters(lines, width, style)
    return concat_lines([_wrapped(line, width, style) for line in lines])


def _wrapped(line: str, width: int, style: str) -> Sequence[Line]:
    if len(line) > _LONGEST_PARAGRAPH:
        return _wrap_by_characters([line], width, style)
    line = line.rstrip()
    words = line.lstrip()
    return wrap(words, width, style, (" " * min(len(line) - len(words), width // 2), ""))


def _wrap_by_characters(lines: list[str], width: int, style: str) -> LazyLines:
    steps = [width if line.isascii() or not _MAY_BE_WIDE.search(line) else width // 2 for line in lines]
    starts = [0, *accumulate([(len(line) + step - 1) // step or 1 for line, step in zip(lines, steps, strict=True)])]

    def make(index: int) -> Line:
        number = bisect_right(starts, index) - 1
        start = (index - starts[number]) * steps[number]
        return clip([(lines[number][start : start + steps[number]], style)], width)

    return LazyLines(starts[-1], make)
