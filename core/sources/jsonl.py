"""Reads JSON Lines files incrementally, resuming where the last read stopped."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BufferedReader
from typing import BinaryIO, Generic, Protocol, TypeVar, cast
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from tokwatch.core.model.events import Event
from tokwatch.core.sources.protocol import Batch
from tokwatch.core.sources.records import MOST_CONTAINERS, REFUSALS, Decoder, Shape, is_too_complex

LONGEST_LINE = 64 << 20
BATCH_BYTES = 32 << 20
BUFFER_SIZE = 256 << 10  # small enough to stay in the processor's cache between reading and decoding
_SHORTEST_PASSED_OVER = 2000
_CHECKED_BYTES = 4096
_NEWLINE = ord("\n")
_check = msgspec.json.Decoder(Raw).decode


class Position(Struct, array_like=True):
    offset: int = 0
    inside_long_line: bool = False
    inode: int = 0
    size: int = 0  # of the file, as far as it had been seen
    checksum: int = 0  # of the bytes at both ends of what was read


class _HasPosition(Protocol):
    position: Position


Cursor = TypeVar("Cursor", bound=_HasPosition)


class Lines(Generic[Shape]):
    """Yields (offset, record) for about `most` bytes of usable lines. A half-written line is left for later."""

    def __init__(self, file: BinaryIO, decoder: Decoder[Shape], position: Position, most: int = BATCH_BYTES) -> None:
        self.damaged = self.too_long = 0
        self.more = False
        self.passes_over: Callable[[bytes], bool] | None = None  # tells a long line that need not be decoded
        self._file, self._decoder, self._position, self._most = file, decoder, position, most

    def __iter__(self) -> Iterator[tuple[int, Shape]]:
        self._file.seek(self._position.offset)
        lines = iter(partial(self._file.readline, LONGEST_LINE + 1), b"")
        return self._records(lines, self._position.offset + self._most)

    def _records(self, lines: Iterable[bytes], stop: int) -> Iterator[tuple[int, Shape]]:
        position, decode, unused = self._position, self._decoder.strictly, self._decoder.unused
        for line in lines:
            at, size, has_ended = position.offset, len(line), line[-1] == _NEWLINE
            if at >= stop:
                self.more = True
                return
            if not has_ended and b"\r" in line:  # lines that end in a bare CR
                yield from self._records(line.replace(b"\r", b"\n").splitlines(keepends=True), stop)
                return
            position.size = at + size
            if position.inside_long_line or size > LONGEST_LINE:
                self.too_long += not position.inside_long_line
                position.offset, position.inside_long_line = position.size, not has_ended
                continue
            if not has_ended and not self._is_complete_record(line):
                return
            position.offset = position.size
            if size > _SHORTEST_PASSED_OVER and self.passes_over and self.passes_over(line):
                continue
            try:
                if size > MOST_CONTAINERS and is_too_complex(line):
                    self.damaged += 1
                elif line.startswith(unused):
                    _check(line)
                else:
                    yield at, decode(line)
            except REFUSALS:
                found, damaged = self._decoder.leniently(line.strip())
                self.damaged += damaged
                yield from ((at, record) for record in found)

    def _is_complete_record(self, last_line: bytes) -> bool:
        """Whether a last line with no newline is a whole record, and not one that is still being written."""
        if not last_line.rstrip().endswith(b"}"):
            return False
        found, damaged = self._decoder.leniently(last_line)
        return bool(found) and not damaged


def read_batch(
    file: BinaryIO,
    decoder: Decoder[Shape],
    cursor: bytes,
    kind: type[Cursor],
    reader_at: Callable[[Cursor], Callable[[Lines[Shape]], list[Event]]],
    may_grow: bool = True,
) -> Batch:
    """Reads the events after `cursor`, or from the start if the file was replaced. Unless `may_grow`, it reads all."""
    before = msgspec.msgpack.decode(cursor, type=kind) if cursor and may_grow else None
    place = before if before and _was_only_appended_to(file, before.position) else kind()
    position = place.position
    lines = Lines(file, decoder, position) if may_grow else Lines(file, decoder, position, most=2**62)
    found = reader_at(place)(lines)
    if may_grow:
        position.inode, position.checksum = os.fstat(file.fileno()).st_ino, _checksum(file, position.offset)
    return Batch(found, msgspec.msgpack.encode(place), place is not before, lines.more, lines.damaged, lines.too_long)


def records_at(file: BinaryIO, offset: int, decoder: Decoder[Shape]) -> list[Shape]:
    """Returns the records on the line that starts at this offset."""
    return [record for _, record in Lines(file, decoder, Position(offset), most=1)]


def last_records(file: BinaryIO, size: int, decoder: Decoder[Shape]) -> list[tuple[int, Shape]]:
    """Returns the whole records in the file's last `size` bytes, with their offsets."""
    start = max(file.seek(0, os.SEEK_END) - size, 0)
    return list(Lines(file, decoder, Position(start, inside_long_line=start > 0)))


def _was_only_appended_to(file: BinaryIO, position: Position) -> bool:
    """Whether the file is still the one that was read up to `position`, with more added at its end."""
    status = os.fstat(file.fileno())
    if status.st_ino != position.inode or status.st_size <= position.size:
        return False
    file.seek(max(position.offset - 1, 0))  # a last line that was taken as whole may have grown since
    can_go_on = position.inside_long_line or not position.offset or not set(file.read(2)).isdisjoint(b"\r\n")
    return can_go_on and _checksum(file, position.offset) == position.checksum


def _checksum(file: BinaryIO, length: int) -> int:
    size = min(length, _CHECKED_BYTES)
    file.seek(0)
    head = cast(BufferedReader, file).read1(size)  # `read` would fill the whole buffer
    file.seek(length - size)
    return crc32(file.read(size), crc32(head))
