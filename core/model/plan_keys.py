"""A plan's file as one number, which history may keep: a checksum of its name, under one of its folder's."""

from zlib import crc32

_NAME_BITS = 32


def plan_key(path: str) -> int:
    """Zero for no file. Of two keys for one file, the greater names its folder."""
    parts = [part for part in path.casefold().replace("\\", "/").split("/") if part.strip(".")]
    folder, name = (crc32(part.encode(errors="replace")) for part in ["", "", *parts][-2:])
    return folder // 2 << _NAME_BITS | name  # halved, to fit a signed 64-bit number


def name_key(key: int) -> int:
    """The key of the bare file name."""
    return key % (1 << _NAME_BITS)


def is_same_plan(one: int, other: int) -> bool:
    """`a.md` may be `plans/a.md`, but `001/plan.md` is not `002/plan.md`."""
    return bool(one and other) and (one in (other, name_key(other)) or other == name_key(one))
