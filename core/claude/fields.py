"""Typed access to JSON from another program, where any field may be missing or of the wrong type."""

from collections.abc import Sequence
from typing import Any

Record = dict[str, Any]

LARGEST_COUNT = 2**48  # far above any real figure, and sums of them still fit in 64 bits


def text(value: object) -> str:
    return value if type(value) is str else ""


def count(value: object) -> int:
    if type(value) is str and value.isdecimal() and len(value) < 16:  # some gateways quote their numbers
        value = int(value)
    if type(value) is int or type(value) is float:
        return int(value) if 0 <= value < LARGEST_COUNT else 0
    return 0


def counts(*values: Any) -> Sequence[int]:
    """As `count` of each, but with one check for all of them: this runs for every line of every call."""
    bits = 0
    for value in values:
        bits |= value if type(value) is int else -1
    return values if 0 <= bits < LARGEST_COUNT else [count(value) for value in values]


def table(value: object) -> Record:
    return value if type(value) is dict else {}


def tables(value: object) -> list[Record]:
    return [item for item in value if type(item) is dict] if type(value) is list else []
