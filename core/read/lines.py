"""Bytes to lines, and lines to records."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import orjson
from ahocorasick_rs import BytesAhoCorasick, MatchKind

from tokwatch.core.claude.fields import Record
from tokwatch.core.claude.records import NEEDLES
from tokwatch.core.claude.salvage import salvage

BLOCK_SIZE = 256 << 10  # small enough to stay in the processor's cache between reading and searching
LONGEST_LINE = 64 << 20
MOST_CONTAINERS = 1_000_000  # objects and arrays in a line, each of which takes far more memory than text

_OPEN, _CLOSE = b"{}"
_LONGEST_NEEDLE = max(map(len, NEEDLES))
_find_needles = BytesAhoCorasick(NEEDLES, matchkind=MatchKind.LeftmostFirst).find_matches_as_indexes


def next_block(file: BinaryIO, size: int = BLOCK_SIZE) -> tuple[bytes, int]:
    """About `size` bytes, and the length of the whole lines in them. Empty at the end of the file.

    The block has no whole line only if the file ends inside its first line, or that line is too long.
    """
    start = file.tell()
    size = min(size, LONGEST_LINE + 1)
    block = unify_line_ends(file.read(size))
    end = block.rfind(b"\n") + 1
    if not end and len(block) == size <= LONGEST_LINE:
        file.seek(start)
        return next_block(file, size * 8)
    if end:
        file.seek(start + end)
    return block, end


def unify_line_ends(block: bytes) -> bytes:
    """For a file whose lines end in a bare CR. It keeps every offset."""
    return block if b"\n" in block else block.replace(b"\r", b"\n")


def marked_lines(block: bytes, stop: int) -> Iterator[tuple[int, int]]:
    """The start and end of each line that holds a needle, or is not shaped like one record."""
    hits = chain.from_iterable(_needle_positions(block))
    next_hit, start, find = next(hits, stop), 0, block.find
    while start < stop:
        end = find(b"\n", start)
        if next_hit < end:
            while next_hit < end:
                next_hit = next(hits, stop)
            yield start, end
        elif (block[start] != _OPEN or block[end - 1] != _CLOSE) and start < end:
            yield start, end
        start = end + 1


def _needle_positions(block: bytes) -> Iterator[list[int]]:
    """A window at a time, as a long line may hold millions."""
    view = memoryview(block)
    for start in range(0, len(block), BLOCK_SIZE):
        yield [start + hit[1] for hit in _find_needles(view[start : start + BLOCK_SIZE + _LONGEST_NEEDLE])]


def all_lines(block: bytes, start: int, stop: int) -> Iterator[tuple[int, int]]:
    while start < stop:
        end = block.find(b"\n", start)
        if start < end:
            yield start, end
        start = end + 1


def decode(line: bytes) -> tuple[list[Record], bool]:
    """The line's records, and whether it is damaged in a way that the filter would notice."""
    if len(line) > MOST_CONTAINERS and line.count(b"{") + line.count(b"[") > MOST_CONTAINERS:
        return [], _is_marked(line)
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError:
        found, damaged = salvage(line)
        return found, damaged and _is_marked(line)
    return [value] if type(value) is dict else [], False


def _is_marked(line: bytes) -> bool:
    bare = line.strip()
    return bare[:1] + bare[-1:] != b"{}" or any(needle in line for needle in NEEDLES)


def records_between(path: str, start: int, stop: int) -> Iterator[Record]:
    """For looking up text on request. A file that has gone since yields nothing."""
    try:
        with open(path, "rb") as file:
            file.seek(start)
            while file.tell() < stop and (line := file.readline(LONGEST_LINE)):
                yield from decode(line)[0]
    except OSError:
        return
