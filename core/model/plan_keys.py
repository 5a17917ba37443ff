"""Identifies a plan's file by a number, so that history need not store its path."""

from zlib import crc32

_NAME_BITS = 32


def plan_key(path: str) -> int:
    """Returns checksums of the file's folder (high bits) and name (low bits) as one number. Zero for no file."""
    parts = [part for part in path.casefold().replace("\\", "/").split("/") if part.strip(".")]
    folder, name = (crc32(part.encode(errors="replace")) for part in ["", "", *parts][-2:])
    return folder // 2 << _NAME_BITS | name  # halved, to fit a signed 64-bit number


def name_key(key: int) -> int:
    """Returns the part of a plan file's numeric key that stands for its name, without the folder's part."""
    return key % (1 << _NAME_BITS)


def is_same_plan(one: int, other: int) -> bool:
    """Whether two keys may name one file: `a.md` may be `plans/a.md`, but `001/plan.md` is not `002/plan.md`."""
    return bool(one and other) and (one in (other, name_key(other)) or other == name_key(one))
