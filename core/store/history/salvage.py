"""Reads the rows of a damaged SQLite file page by page, as https://sqlite.org/fileformat2.html describes them.

SQLite itself reaches a row only through the first page and the pages above the row's own, so for it one lost page can
hide them all.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress

Value = int | float | str | bytes | None

_MAGIC = b"SQLite format 3\0"
_USUAL_PAGE_SIZE = 4096
_INDEX_BRANCH, _INDEX_LEAF, _TABLE_LEAF = 2, 10, 13  # a table without row ids is stored as an index
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type
_CONSTANTS = {0: None, 8: 0, 9: 1}
_FLOAT = 7
_FIRST_BLOB = 12


def readable_rows(content: bytes) -> Iterator[list[Value]]:
    """The rows of all tables and indexes. Damage can yield nonsense too, so the caller must check each."""
    size = int.from_bytes(content[16:18]) if content.startswith(_MAGIC) else 0
    if size < 512 or size.bit_count() != 1:
        size = _USUAL_PAGE_SIZE
    pages = [content[start : start + size] for start in range(0, len(content), size)]
    for page in pages[1:]:  # the first holds only the schema
        if page[0] in (_INDEX_BRANCH, _INDEX_LEAF, _TABLE_LEAF):
            first, cells = 12 if page[0] == _INDEX_BRANCH else 8, int.from_bytes(page[3:5])
            for pointer in range(first, min(first + 2 * cells, size), 2):
                with suppress(IndexError, KeyError, ValueError, struct.error):
                    yield _decode_record(_payload(pages, page, int.from_bytes(page[pointer : pointer + 2])))


def _payload(pages: list[bytes], page: bytes, at: int) -> bytes:
    """The content of the cell at this offset, with the part that has overflowed to other pages."""
    size = len(pages[0])
    length, at = _varint(page, at + 4 if page[0] == _INDEX_BRANCH else at)
    if page[0] == _TABLE_LEAF:
        _, at = _varint(page, at)  # the row id
    most = size - 35 if page[0] == _TABLE_LEAF else (size - 12) * 64 // 255 - 23
    if length <= most:
        return page[at : at + length]
    if length > size * len(pages):
        raise ValueError("a cell is longer than the file")
    least = (size - 12) * 32 // 255 - 23
    local = least + (length - least) % (size - 4)
    end = at + (local if local <= most else least)
    payload, following = bytearray(page[at:end]), int.from_bytes(page[end : end + 4])
    while len(payload) < length:
        if not following or len(overflow := pages[following - 1]) < size:
            raise ValueError("an overflow page is missing")
        payload += overflow[4:]
        following = int.from_bytes(overflow[:4])
    return bytes(payload[:length])


def _decode_record(record: bytes) -> list[Value]:
    header_end, at = _varint(record, 0)
    values: list[Value] = []
    start = header_end
    while at < header_end:
        kind, at = _varint(record, at)
        size = 0
        if kind in _CONSTANTS:
            values.append(_CONSTANTS[kind])
        elif kind == _FLOAT:
            size = 8
            values.append(struct.unpack_from(">d", record, start)[0])
        elif kind < _FIRST_BLOB:
            size = _INTEGER_SIZES[kind]
            values.append(int.from_bytes(record[start : start + size], signed=True))
        else:
            size, is_text = divmod(kind - _FIRST_BLOB, 2)
            values.append(record[start : start + size].decode() if is_text else record[start : start + size])
        start += size
    if start != len(record):
        raise ValueError("a record is not as long as its header says")
    return values


def _varint(content: bytes, at: int) -> tuple[int, int]:
    """Reads one of SQLite's variable-length integers. Returns it, and the offset after it."""
    number = 0
    for end in range(at, at + 8):
        number = number << 7 | content[end] & 0x7F
        if content[end] < 0x80:
            return number, end + 1
    raise ValueError("a number is too long")
