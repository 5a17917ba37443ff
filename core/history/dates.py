"""`--since` and `--until`, as people type them, in local time."""

import re
import warnings
from calendar import month_abbr
from contextlib import suppress
from datetime import datetime, timedelta

from dateutil import parser
from dateutil.relativedelta import relativedelta

from tokwatch.core.errors import UserError
from tokwatch.core.quantities import parse_duration
from tokwatch.core.words import SECOND

_LAST_YEAR = 2999
_UNITS = ("year", "month", "day", "hour", "minute", "second")


def parse_moment(typed: str, now: int, is_end: bool) -> int:
    """An end takes in the whole of the year, month or day that was named."""
    text, present = " ".join(typed.lower().split()), datetime.fromtimestamp(now / SECOND)
    if text == "now":
        return now
    span = (
        re.sub(r"^(?:last|past|an?) (?=[a-z])", "1 ", text).removeprefix("last ").removeprefix("-").removesuffix(" ago")
    )
    if re.fullmatch(r"\d+ ?m", span):
        raise UserError(f"{typed!r} could be minutes or months; write {span[:-1]}min or {span[:-1]}mo")
    with suppress(ValueError):
        return max(now - parse_duration(span), 1)
    try:
        start, unit = _parse_date(_spelled_out(typed.strip(), present), present)
        if start.year > _LAST_YEAR:
            return round(datetime(_LAST_YEAR, 1, 1).timestamp() * SECOND)
        length = relativedelta(years=unit == "year", months=unit == "month", days=unit == "day")
        return max(round((start + length if is_end else start).timestamp() * SECOND), 1)
    except (ValueError, OverflowError, OSError, Warning) as error:
        raise UserError(f"{typed!r} is not a date or a span; try 2026-12-24, 'Dec 24', yesterday or 7d") from error


def _spelled_out(text: str, present: datetime) -> str:
    """Rewrites what dateutil would not take."""
    words = {
        "today": f"{present:%Y-%m-%d}",
        "yesterday": f"{present - timedelta(days=1):%Y-%m-%d}",
        "this week": "monday",
        "this month": f"{present:%Y-%m}",
        "this year": f"{present:%Y}",
        "last ": "",
    }
    for word, spelling in words.items():
        text = re.sub(f"(?i)^{word}", spelling, text)
    if found := re.fullmatch(r"(\d\d?)[./](\d\d?)\.?", text):
        month, day = sorted(map(int, found.groups()))
        return f"{month_abbr[month]} {day}" if month <= 12 < day else f"{found[1]}/{found[2]}"
    return text


def _parse_date(text: str, present: datetime) -> tuple[datetime, str]:
    """The start of the period that the text names, and the smallest unit that it gives."""
    if re.fullmatch(r"\d{1,3}", text):
        raise UserError(f"{text!r} could be a day of the month or a span; write a whole date, or {text}d")
    # Parsed over two defaults that differ in every unit, a unit that agrees is one that the text gives.
    one, other = (_parse(text, default) for default in (datetime(2000, 1, 1), datetime(2004, 3, 3, 3, 3, 3)))
    given = [unit for unit in _UNITS if getattr(one, unit) == getattr(other, unit)]
    is_weekday = re.search(r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)", text) and "day" not in given
    if is_weekday or (given and given[0] == "hour"):
        back = timedelta(days=6 if is_weekday else 0)
        return _parse(text, _midnight(present) - back), given[-1] if "hour" in given else "day"
    if not given or given[0] == "day":
        raise ValueError(text)
    swapped = _parse(text, datetime(2000, 1, 1), day_first=True)
    if swapped != one and not re.match(r"\d{4}", text):
        raise UserError(
            f"{text!r} could be {one:%B} {one.day} or {swapped:%B} {swapped.day}; write it as year-month-day"
        )
    if "year" not in given:
        this_year = _parse(text, datetime(present.year, 1, 1))
        one = (
            this_year
            if this_year.timestamp() <= present.timestamp()
            else _parse(text, datetime(present.year - 1, 1, 1))
        )
    return one, given[-1]


def _parse(text: str, default: datetime, day_first: bool = False) -> datetime:
    with warnings.catch_warnings(action="error"):  # an unknown time zone would otherwise be ignored
        return parser.parse(text, default=default, dayfirst=day_first)


def _midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)
