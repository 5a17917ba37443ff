"""A file with a JSON record on each line, read on from where the last read stopped."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, Generic
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from tokwatch.core.sources.records import MOST_CONTAINERS, REFUSALS, Decoder, Shape, is_too_complex

LONGEST_LINE = 64 << 20
BATCH_BYTES = 32 << 20
_BLOCK_SIZE = 256 << 10  # small enough to stay in the processor's cache between reading and decoding
_CHECKED_BYTES = 4096
_check = msgspec.json.Decoder(Raw).decode


class Position(Struct, array_like=True):
    offset: int = 0
    inside_long_line: bool = False
    inode: int = 0
    size: int = 0  # of the file, as far as it had been seen
    checksum: int = 0  # of the bytes at both ends of what was read


def only_grew(file: BinaryIO, position: Position) -> bool:
    """Whether the file is still the one that was read up to `position`, with more added at its end."""
    status = os.fstat(file.fileno())
    return (
        status.st_ino == position.inode
        and status.st_size > position.size
        and _checksum(file, position.offset) == position.checksum
        and (position.inside_long_line or _is_between_lines(file, position.offset))
    )


def note_identity(file: BinaryIO, position: Position) -> None:
    """Stores the file's inode and checksum in `position`, for `only_grew` to check later."""
    position.inode, position.checksum = os.fstat(file.fileno()).st_ino, _checksum(file, position.offset)


class Lines(Generic[Shape]):
    """Iterates over a file's whole records and their offsets, moving the position on. A half-written line waits."""

    def __init__(self, file: BinaryIO, decoder: Decoder[Shape], position: Position, most: int = BATCH_BYTES) -> None:
        self.damaged = self.too_long = 0
        self.more = False
        self._file, self._decoder, self._position, self._most = file, decoder, position, most

    def __iter__(self) -> Iterator[tuple[int, Shape]]:
        return chain.from_iterable(self._blocks())

    def _blocks(self) -> Iterator[list[tuple[int, Shape]]]:
        position = self._position
        stop = position.offset + self._most
        while position.offset < stop:
            block, end = self._block_at(position.offset)
            position.size = position.offset + len(block)
            if position.inside_long_line and end:
                position.offset += block.index(b"\n") + 1
                position.inside_long_line = False
            elif end:
                yield self._records(block, end, position.offset)
                position.offset += end
            elif len(block) > LONGEST_LINE or (block and position.inside_long_line):
                self.too_long += not position.inside_long_line
                position.inside_long_line = True
                position.offset += len(block)
            else:
                if self._is_whole(block):
                    yield self._records(block + b"\n", len(block) + 1, position.offset)
                    position.offset += len(block)
                return
        self.more, position.size = True, position.offset - 1  # so that the rest of the file counts as growth

    def _block_at(self, offset: int) -> tuple[bytes, int]:
        """Reads a block at the offset, and returns it with the length of the whole lines in it.

        That length is zero only if the file ends inside the first line, or that line is too long.
        """
        size = min(_BLOCK_SIZE, self._most)
        while True:
            self._file.seek(offset)
            block = self._file.read(min(size, LONGEST_LINE + 1))
            end = block.rfind(b"\n") + 1
            if not end:
                block = block.replace(b"\r", b"\n")  # lines that end in a bare CR
                end = block.rfind(b"\n") + 1
            if end or len(block) < size or size > LONGEST_LINE:
                return block, end
            size *= 8

    def _records(self, block: bytes, stop: int, base: int) -> list[tuple[int, Shape]]:
        records: list[tuple[int, Shape]] = []
        view, find, decode, start = memoryview(block), block.find, self._decoder.strictly, 0
        unused = self._decoder.unused
        while start < stop:
            end = find(b"\n", start)
            try:
                if end - start > MOST_CONTAINERS and is_too_complex(block[start:end]):
                    self.damaged += 1
                elif block.startswith(unused, start):
                    _check(view[start:end])
                else:
                    records.append((base + start, decode(view[start:end])))
            except REFUSALS:
                if line := block[start:end].strip():
                    found, damaged = self._decoder.leniently(line)
                    records += [(base + start, record) for record in found]
                    self.damaged += damaged
            start = end + 1
        return records

    def _is_whole(self, last_line: bytes) -> bool:
        """Whether a last line with no newline is a whole record, and not one that is still being written."""
        if not last_line.rstrip().endswith(b"}"):
            return False
        found, damaged = self._decoder.leniently(last_line)
        return bool(found) and not damaged


def records_at(file: BinaryIO, offset: int, decoder: Decoder[Shape]) -> list[Shape]:
    """Returns the records on the line that starts at this offset."""
    return [record for at, record in Lines(file, decoder, Position(offset), most=4096) if at == offset]


def _is_between_lines(file: BinaryIO, offset: int) -> bool:
    """Whether the offset is at a line break. A last line that was taken as whole may have grown since."""
    file.seek(max(offset - 1, 0))
    return not offset or not set(file.read(2)).isdisjoint(b"\r\n")


def _checksum(file: BinaryIO, length: int) -> int:
    size = min(length, _CHECKED_BYTES)
    file.seek(0)
    head = file.read(size)
    file.seek(length - size)
    return crc32(file.read(size), crc32(head))
