"""Counts, durations and budgets, as people type them."""

import re
from contextlib import suppress
from typing import NamedTuple

from tokwatch.core.words import DAY, HOUR, MINUTE, SECOND

_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_YEAR = 365 * DAY
_TIME_UNITS = {
    SECOND: "s sec secs second seconds",
    MINUTE: "m min mins minute minutes",
    HOUR: "h hr hrs hour hours",
    DAY: "d day days",
    7 * DAY: "w wk wks week weeks",
    30 * DAY: "mo month months",
    _YEAR: "y yr yrs year years",
}
_UNIT_NAMED = {name: unit for unit, names in _TIME_UNITS.items() for name in names.split()}
_NUMBER = r"(\d{1,3}(?:[,_ ]\d{3})+(?:\.\d+)?|\d{1,15}(?:\.\d+)?|\.\d+)"
_SMALLEST_BARE_BUDGET = 1000


class Budget(NamedTuple):
    limit: float
    in_dollars: bool


def parse_count(value: object) -> int:
    """Parses a whole number such as 50, `250k`, `1.5M` or `250,000`."""
    found = re.fullmatch(_NUMBER + r" ?([kmb]?)(?: ?(?:tokens?|turns?|x|×))?", _normalised(value))
    count = round(_number(found[1]) * _SCALES[found[2]], 6) if found else None
    if count is None or count != int(count):
        raise ValueError(f"{value!r} is not a whole number, such as 50, 250k or 1.5M")
    return int(count)


def parse_duration(value: object) -> int:
    """Parses `90s`, `1h30m` or `1 hour and 30 minutes` to milliseconds. The units must go from large to small."""
    text, part = _normalised(value), _NUMBER + r" ?([a-z]+)"
    parts = re.findall(part, text) if re.fullmatch(rf"{part}(?:,? ?(?:and )?{part})*", text) else []
    units = [_UNIT_NAMED.get(name, 0) for _, name in parts]
    could_be_months = _YEAR in units and any(name == "m" for _, name in parts)
    if not units or 0 in units or units != sorted(set(units), reverse=True) or could_be_months:
        raise ValueError(f"{value!r} is not a duration with a unit, such as 90s, 1h30m or 7d")
    return round(sum(_number(number) * _UNIT_NAMED[name] for number, name in parts))


def parse_dollars(value: object) -> float:
    found = re.fullmatch(rf"(?:\$|usd)? ?{_NUMBER} ?(?:\$|usd|dollars?)?", _normalised(value))
    if not found:
        raise ValueError(f"{value!r} is not an amount of dollars, such as 2.50")
    return _number(found[1])


def parse_percent(value: object) -> int:
    found = re.fullmatch(r"(\d{1,3})(?:\.0+)? ?(?:%|percent)?", _normalised(value))
    if not found or int(found[1]) > 100:
        raise ValueError(f"{value!r} is not a whole percentage from 1 to 100, such as 80")
    return int(found[1])


def parse_budget(value: object) -> Budget:
    """Parses a budget in tokens or dollars. A small bare number could be either, so it is refused."""
    with suppress(ValueError):
        in_dollars = re.search(r"\$|usd|dollar", _normalised(value)) is not None
        limit = parse_dollars(value) if in_dollars else parse_count(value)
        if limit > 0 and (in_dollars or limit >= _SMALLEST_BARE_BUDGET):
            return Budget(limit, in_dollars)
    raise ValueError(f"{value!r} is not a budget: write tokens as 50M, or dollars as 20usd or '$20' (with the quotes)")


def _normalised(value: object) -> str:
    return str(value).strip().lower()


def _number(digits: str) -> float:
    return float(re.sub("[,_ ]", "", digits))
