"""Brings a digest up to date with its file, reading only the new bytes."""

import os
import stat
from collections.abc import Iterator
from typing import BinaryIO
from zlib import crc32

from tokwatch.core.claude.layout import Kind
from tokwatch.core.claude.records import USAGE_NEEDLE, interpret
from tokwatch.core.read import lines
from tokwatch.core.read.digest import Digest, Stamp

_CHECKED_BYTES = 4096
_GLANCED_BYTES = 32 << 10
_MOST_GLANCED_BYTES = 16 << 20
_MOST_HELD_BYTES = 4 << 20


def stamp_of(path: str) -> Stamp:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would block for ever
        raise OSError(0, "not a regular file")
    return Stamp(status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)


def advance(path: str, kind: Kind, digest: Digest | None, stamp: Stamp) -> Digest:
    """The same digest, moved on; or a new one, if the file is no longer the one that was read."""
    with open(path, "rb", buffering=0) as file:
        if digest is None or digest.kind != kind or not _only_grew(file, digest, stamp):
            digest = Digest(kind)
        file.seek(digest.offset)
        read_on(file, digest)
        digest.stamp, digest.checksum = stamp, _checksum(file, digest.offset)
    return digest


def read_on(file: BinaryIO, digest: Digest) -> None:
    feeder = _Feeder(digest)
    try:
        while True:
            block, end = lines.next_block(file)
            if digest.inside_long_line and end:
                digest.offset += block.index(b"\n") + 1
                digest.inside_long_line = False
                file.seek(digest.offset)
            elif end:
                feeder.feed(block, end, digest.offset)
                digest.offset += end
            elif len(block) > lines.LONGEST_LINE or (block and digest.inside_long_line):
                digest.too_long += not digest.inside_long_line
                digest.inside_long_line = True
                digest.offset += len(block)
            else:
                if _is_whole(block):
                    feeder.feed(block + b"\n", len(block) + 1, digest.offset)
                    digest.offset += len(block)
                return
    finally:
        feeder.release()


def glance(path: str, kind: Kind = "controller") -> Digest:
    """A digest of just the two ends of a file: enough for its folder, title, newest call and exit."""
    digest = Digest(kind)
    feeder = _Feeder(digest)
    try:
        digest.stamp = stamp_of(path)
        with open(path, "rb") as file:
            head = file.read(_GLANCED_BYTES) + file.readline(lines.LONGEST_LINE)
            tail = _tail(file, len(head), digest.stamp.size)
    except OSError:
        return digest
    block = lines.unify_line_ends(head + tail) + b"\n"
    feeder.feed(block, len(block), 0)
    feeder.release()
    return digest


def _tail(file: BinaryIO, start: int, stop: int) -> bytes:
    """The last lines, back to a call if one is within reach."""
    size = _GLANCED_BYTES
    while True:
        file.seek(max(stop - size, start))
        tail = file.read(size)
        if stop - size <= start:
            return tail
        tail = tail.partition(b"\n")[2]
        if USAGE_NEEDLE in tail or size >= _MOST_GLANCED_BYTES:
            return tail
        size *= 8


class _Feeder:
    """Parses marked lines at once, and holds the rest unparsed until it is clear whether they matter."""

    def __init__(self, digest: Digest) -> None:
        self._digest = digest
        self._held: list[tuple[bytes, int, int, int]] = []

    def feed(self, block: bytes, stop: int, base: int) -> None:
        digest, held, position = self._digest, self._held, 0
        for start, end in lines.marked_lines(block, stop):
            if position < start:
                held.append((block, position, start, base))
            position = end + 1
            found, damaged = lines.decode(block[start:end])
            digest.damaged += damaged
            for record in found:
                events = interpret(record)
                if held and (events or digest.needs_every_line):
                    self.release(only_if_needed=digest.begins_a_call(record, events))
                digest.take(record, events, base + start)
        if position < stop:
            held.append((block, position, stop, base))
        if held and base - held[0][3] > _MOST_HELD_BYTES:
            self.release()

    def release(self, only_if_needed: bool = False) -> None:
        digest = self._digest
        if not only_if_needed or digest.needs_every_line:
            for block, start, end, base in self._held_lines():
                for record in lines.decode(block[start:end])[0]:
                    digest.take(record, interpret(record), base + start)
                if only_if_needed and not digest.needs_every_line:
                    break
        self._held.clear()

    def _held_lines(self) -> Iterator[tuple[bytes, int, int, int]]:
        for block, first, stop, base in self._held:
            for start, end in lines.all_lines(block, first, stop):
                yield block, start, end, base


def _is_whole(last_line: bytes) -> bool:
    """A last line without a newline is either a whole record, or one that is still being written."""
    if not last_line.rstrip().endswith(b"}"):
        return False
    found, damaged = lines.decode(last_line)
    return bool(found) and not damaged and last_line.lstrip(b"\xef\xbb\xbf \t\r").startswith(b"{")


def _only_grew(file: BinaryIO, digest: Digest, stamp: Stamp) -> bool:
    return (
        stamp.inode == digest.stamp.inode
        and stamp.size > digest.stamp.size
        and _checksum(file, digest.offset) == digest.checksum
    )


def _checksum(file: BinaryIO, length: int) -> int:
    size = min(length, _CHECKED_BYTES)
    file.seek(0)
    head = file.read(size)
    file.seek(length - size)
    return crc32(file.read(size), crc32(head))
