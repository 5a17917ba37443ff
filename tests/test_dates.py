from datetime import datetime

import pytest

from support import START
from tokwatch.core.errors import UserError
from tokwatch.core.history.dates import parse_moment
from tokwatch.core.words import SECOND


@pytest.mark.parametrize(
    "typed, start, end",
    [
        ("2026-12-03", "2026-12-03", "2026-12-04"),
        ("2026/12/3", "2026-12-03", "2026-12-04"),
        ("20261203", "2026-12-03", "2026-12-04"),
        (" 3 DEC 2026 ", "2026-12-03", "2026-12-04"),
        ("December 3rd, 2026", "2026-12-03", "2026-12-04"),
        ("Dec 24", "2025-12-24", "2025-12-25"),
        ("13.12.2026", "2026-12-13", "2026-12-14"),
        ("12/13/2026", "2026-12-13", "2026-12-14"),
        ("12/12/26", "2026-12-12", "2026-12-13"),
        ("2026-11", "2026-11-01", "2026-12-01"),
        ("november", "2026-11-01", "2026-12-01"),
        ("2026", "2026-01-01", "2027-01-01"),
        ("Yesterday", "2026-12-16", "2026-12-17"),
        ("24.12.", "2025-12-24", "2025-12-25"),
        ("yesterday 14:00", "2026-12-16 14:00", "2026-12-16 14:00"),
        ("this month", "2026-12-01", "2027-01-01"),
        ("Last Monday", "2026-12-14", "2026-12-15"),
        ("9999-12-31", "2999-01-01", "2999-01-01"),
        ("monday", "2026-12-14", "2026-12-15"),
        ("9:30", "2026-12-17 09:30", "2026-12-17 09:30"),
        ("2026-12-03 14:05", "2026-12-03 14:05", "2026-12-03 14:05"),
        ("2026-12-03T14:05:00+02:00", "2026-12-03 12:05", "2026-12-03 12:05"),
        ("7d", "2026-12-10 12:00", "2026-12-10 12:00"),
        ("2 Weeks ago", "2026-12-03 12:00", "2026-12-03 12:00"),
        ("last week", "2026-12-10 12:00", "2026-12-10 12:00"),
    ],
)
def test_dates_as_people_type_them(time_zone, typed, start, end):
    time_zone("UTC")
    expected = [datetime.fromisoformat(moment).timestamp() * SECOND for moment in (start, end)]
    assert [parse_moment(typed, START, is_end) for is_end in (False, True)] == expected


@pytest.mark.parametrize(
    "typed, cause",
    [
        ("03/12/2026", "March 12 or December 3"),
        ("3.12.", "March 12 or December 3"),
        ("1m", "minutes or months"),
        ("7", "day of the month or a span"),
        ("soon", "not a date"),
        ("2026-13-01", "not a date"),
        ("2026-02-30", "not a date"),
        ("", "not a date"),
    ],
)
def test_a_date_that_is_unclear_is_refused_with_the_cause(typed, cause):
    with pytest.raises(UserError, match=cause):
        parse_moment(typed, START, False)
