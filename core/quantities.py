"""Counts, durations and budgets, as people type them."""

import re
from typing import NamedTuple

from tokwatch.core.words import DAY, HOUR, MINUTE, SECOND

_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_TIME_UNITS = {
    SECOND: "s sec secs second seconds",
    MINUTE: "m min mins minute minutes",
    HOUR: "h hr hrs hour hours",
    DAY: "d day days",
    7 * DAY: "w wk wks week weeks",
    30 * DAY: "mo month months",
    365 * DAY: "y yr year years",
}
_NUMBER = r"(\d{1,3}(?:[,_ ]\d{3})+(?:\.\d+)?|\d{1,15}(?:\.\d+)?|\.\d+)"
_SMALLEST_BARE_BUDGET = 1000


class Budget(NamedTuple):
    limit: float
    in_dollars: bool


def parse_count(value: object) -> int:
    """50, `250k`, `1.5M` or `250,000`."""
    found = re.fullmatch(_NUMBER + r" ?([kmb]?)(?: ?(?:tokens?|turns?|x|×))?", _spelling(value))
    count = round(_number(found[1]) * _SCALES[found[2]], 6) if found else None
    if count is None or count != int(count):
        raise ValueError(f"{value!r} is not a whole number, such as 50, 250k or 1.5M")
    return int(count)


def parse_duration(value: object) -> int:
    found = re.fullmatch(_NUMBER + r" ?([a-z]+)", _spelling(value))
    for unit, names in _TIME_UNITS.items():
        if found and found[2] in names.split():
            return round(_number(found[1]) * unit)
    raise ValueError(f"{value!r} is not a duration with a unit, such as 90s, 5m or 7d")


def parse_dollars(value: object) -> float:
    found = re.fullmatch(rf"(?:\$|usd)? ?{_NUMBER} ?(?:\$|usd|dollars?)?", _spelling(value))
    if not found:
        raise ValueError(f"{value!r} is not an amount of dollars, such as 2.50")
    return _number(found[1])


def parse_budget(value: object) -> Budget:
    if re.search(r"\$|usd|dollar", _spelling(value)):
        budget = Budget(parse_dollars(value), in_dollars=True)
        if budget.limit:
            return budget
    elif re.fullmatch(r"[\d.,_ ]+[kmb]?(?: ?tokens)?", _spelling(value)) and not re.fullmatch(r"\d*\.\d*", str(value)):
        if (tokens := parse_count(value)) >= _SMALLEST_BARE_BUDGET:
            return Budget(tokens, in_dollars=False)
    raise ValueError(f"{value!r} is not a budget: write tokens as 50M, or dollars as 20usd or '$20' (with the quotes)")


def _spelling(value: object) -> str:
    return str(value).strip().lower()


def _number(digits: str) -> float:
    return float(re.sub("[,_ ]", "", digits))
