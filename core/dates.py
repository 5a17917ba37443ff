"""Parses dates, times and spans as people type them, in local time. Anything outside its small grammar is refused."""

import re
from calendar import isleap, monthrange
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from tokwatch.core.errors import UserError
from tokwatch.core.quantities import parse_duration
from tokwatch.core.words import SECOND

# Some systems cannot convert local times outside these, and no call lies outside them.
_EARLIEST, _LATEST = datetime(1971, 1, 1), datetime(2999, 1, 1)
_SOON = timedelta(days=92)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"

_YEAR, _ANY_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
_MONTH, _MONTH_NAME, _DAY = r"(?P<month>\d\d?)", r"(?P<name>[a-z]+)\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_DATE_FORMS = (
    r"(?P<year>(?:19|2\d)\d\d)",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
    rf"{_YEAR}[-/. ]{_MONTH}(?:[-/. ]{_DAY})?",
    rf"{_YEAR}[-/ ]{_MONTH_NAME}(?:[-/ ]{_DAY})?",
    rf"{_MONTH}[-/.]{_YEAR}",
    rf"{_MONTH_NAME}(?:[-/ ]{_YEAR})?",
    rf"{_MONTH_NAME}[-/ ]?{_DAY}(?:[-/ ]{_ANY_YEAR})?",
    rf"{_DAY}(?: of)?[-/ ]?{_MONTH_NAME}(?:[-/ ]?{_ANY_YEAR})?",
    rf"(?P<one>\d\d?)[/.](?P<other>\d\d?)(?:\.|[/.]{_ANY_YEAR})?",
    rf"(?P<one>\d\d?)-(?P<other>\d\d?)(?:-{_YEAR})?",  # 26-12-03 could start or end with its year
)
_TIME = (
    r"(?:^|(?<=\d)[t_]| )(?:at )?"
    r"(?:(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?|\d\d?(?= ?[ap]\.?m)|(?<=\dt)(?:\d\d){1,3})"
    r"(?: ?(?P<half>[ap])\.?m\.?)?|(?P<word>noon|midnight))"
    r"(?: ?(?P<utc>z|utc|gmt))?(?: ?(?P<offset>[-+]\d\d(?::?\d\d)?))?(?= |$)"
)


class Period(NamedTuple):
    """From `start` up to, but not including, `end`. They are equal for a point in time."""

    start: int
    end: int


class _DateRange(NamedTuple):
    first: date
    last: date


def parse_period(typed: str, now: int, looks_ahead: bool = False) -> Period:
    """Parses a date, time or span to a period: all of a named day, week, month or year, or a span (`7d`) up to now.

    A weekday, or a date with no year, is the latest one up to today; or with `looks_ahead`, one that is soon to come.
    """
    text = _tidy(typed)
    if text == "now":
        return Period(now, now)
    if (span := _span_length(text)) is not None:
        start = max(now - span, 1)
        return Period(start, start if text.endswith(" ago") else now)
    try:
        return _calendar_period(text, datetime.fromtimestamp(now / SECOND).date(), looks_ahead)
    except (ValueError, OverflowError) as error:
        raise UserError(f"{typed!r} is not a date or a span; try 2026-12-24, 'Dec 24', yesterday or 7d") from error


def parse_moment(typed: str, now: int, is_end: bool) -> int:
    """Parses `--since`, or with `is_end` `--until`, to a timestamp. For both, a span such as `7d` means 7 days ago."""
    period = parse_period(typed, now)
    return period.end if is_end and _span_length(_tidy(typed)) is None else period.start


def parse_range(since: str, until: str, now: int) -> Period:
    """Parses `--since` and `--until` together. An end that would precede the start is read as an upcoming date."""
    start, end = parse_moment(since, now, is_end=False), parse_moment(until, now, is_end=True)
    if end <= start and _span_length(_tidy(until)) is None:
        end = parse_period(until, now, looks_ahead=True).end
    return Period(start, end)


def _tidy(typed: str) -> str:
    """Lowers the case, evens out spaces, and drops commas that are not inside a number."""
    return " ".join(re.sub(r",(?!\d)|(?<!\d),|,(?=\d{4})", " ", typed.lower()).split())


def _span_length(text: str) -> int | None:
    """The length of `7d`, `past week`, `last 7 days` or `an hour ago`. None for anything else."""
    if text in ("last week", "last month", "last year"):
        return None
    length = re.sub(r"^(?:last|past|an?) (?=[a-z])", "1 ", text.removeprefix("the "))
    length = re.sub(r"^(?:last |past |-)| ago$", "", length)
    if found := re.fullmatch(r"(\d+) ?m", length):
        raise UserError(f"{text!r} could be minutes or months; write {found[1]}min or {found[1]}mo")
    with suppress(ValueError):
        return parse_duration(length)
    return None


def _calendar_period(text: str, today: date, looks_ahead: bool) -> Period:
    found = re.search(_TIME, text)
    days = _parse_days((re.sub(_TIME, "", text, count=1).strip() or "today") if found else text, today, looks_ahead)
    if not found:
        # A day ends at the next midnight, which is not 24 hours on when the clocks change.
        after = min(days.last, _LATEST.date()) + timedelta(days=1)
        return Period(*(_milliseconds(datetime.combine(day, time())) for day in (days.first, after)))
    if days.first != days.last:
        raise ValueError("a time needs one day")
    moment = _milliseconds(datetime.combine(days.first, _time_of_day(found)))
    return Period(moment, moment)


def _time_of_day(found: re.Match[str]) -> time:
    clock = found["clock"] or ("12" if found["word"] == "noon" else "00")
    clock = re.sub(r"^\d\b", r"0\g<0>", clock)
    parsed = time.fromisoformat(clock + (found["offset"] or ("Z" if found["utc"] else "")))
    if not found["half"]:
        return parsed
    if not 1 <= parsed.hour <= 12:
        raise ValueError("not an hour of a 12-hour clock")
    return parsed.replace(hour=parsed.hour % 12 + (12 if found["half"] == "p" else 0))


def _milliseconds(moment: datetime) -> int:
    if moment.year < _EARLIEST.year:
        return 1
    return round((moment if moment.year < _LATEST.year else _LATEST).timestamp() * SECOND)


def _parse_days(text: str, today: date, looks_ahead: bool) -> _DateRange:
    if text in ("today", "yesterday"):
        return _whole_unit_around(today if text == "today" else today - timedelta(days=1), "day")
    first_word, _, rest = text.partition(" ")
    if first_word in ("this", "last"):
        return _parse_this_or_last(rest, today, is_last=first_word == "last")
    latest_date, latest_weekday = (today + _SOON, today + timedelta(days=6)) if looks_ahead else (today, today)
    if weekday := _position_in(first_word, _WEEKDAYS):
        days = _parse_explicit_date(rest, latest_date) if rest else _latest_weekday(weekday, latest_weekday)
        if days.first != days.last or days.first.isoweekday() != weekday:
            raise ValueError("the date is not on that weekday")
        return days
    return _parse_explicit_date(text, latest_date)


def _parse_this_or_last(name: str, today: date, is_last: bool) -> _DateRange:
    if name in ("week", "month", "year"):
        current = _whole_unit_around(today, name)
        return _whole_unit_around(current.first - timedelta(days=1), name) if is_last else current
    if weekday := _position_in(name, _WEEKDAYS):
        up_to = today - timedelta(days=1) if is_last else _whole_unit_around(today, "week").last
        return _latest_weekday(weekday, up_to)
    if month := _position_in(name, _MONTHS):
        year = today.year - 1 if is_last and month >= today.month else today.year
        return _whole_unit_around(date(year, month, 1), "month")
    raise ValueError(name)


def _latest_weekday(weekday: int, up_to: date) -> _DateRange:
    return _whole_unit_around(up_to - timedelta(days=(up_to.isoweekday() - weekday) % 7), "day")


def _parse_explicit_date(text: str, today: date) -> _DateRange:
    if re.fullmatch(r"\d{1,3}", text):
        raise UserError(f"{text!r} could be a day of the month or a span; write a whole date, or {text}d")
    found = next(filter(None, (re.fullmatch(form, text) for form in _DATE_FORMS)), None)
    if not found:
        raise ValueError(text)
    fields = {name: value for name, value in found.groupdict().items() if value}
    month = _position_in(fields["name"], _MONTHS) if "name" in fields else int(fields.get("month", 1))
    day, unit = int(fields.get("day", 1)), "day" if "day" in fields else "month"
    if "one" in fields:
        (month, day), unit = _month_and_day(text, int(fields["one"]), int(fields["other"])), "day"
    if "year" not in fields:
        return _whole_unit_around(_latest_date(month, day, today), unit)
    year = int(fields["year"]) + (2000 if len(fields["year"]) == 2 else 0)
    return _whole_unit_around(date(year, month, day), "year" if len(fields) == 1 else unit)


def _month_and_day(text: str, one: int, other: int) -> tuple[int, int]:
    """Tells the month from the day. Countries differ on their order, so it raises UserError where both would fit."""
    if one != other and 1 <= one <= 12 and 1 <= other <= 12:
        names = _MONTHS.title().split()
        raise UserError(
            f"{text!r} could be {names[one - 1]} {other} or {names[other - 1]} {one}; write it as year-month-day"
        )
    return min(one, other), max(one, other)


def _latest_date(month: int, day: int, today: date) -> date:
    year = today.year if (month, day) <= (today.month, today.day) else today.year - 1
    while (month, day) == (2, 29) and not isleap(year):
        year -= 1
    return date(year, month, day)


def _whole_unit_around(day: date, unit: str) -> _DateRange:
    """The whole day, week, month or year that holds a day. A week starts on Monday."""
    if unit == "year":
        return _DateRange(date(day.year, 1, 1), date(day.year, 12, 31))
    if unit == "month":
        return _DateRange(day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1]))
    if unit == "week":
        monday = day - timedelta(days=day.weekday())
        return _DateRange(monday, monday + timedelta(days=6))
    return _DateRange(day, day)


def _position_in(word: str, names: str) -> int:
    """Returns the number, from 1, of the month or weekday that `word` abbreviates (3 letters or more), or 0."""
    word = word.removesuffix(".")
    return next((number for number, name in enumerate(names.split(), 1) if len(word) > 2 and name.startswith(word)), 0)
