from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import START
from tokwatch.core.dates import parse_moment, parse_period, parse_range
from tokwatch.core.errors import UserError
from tokwatch.core.settings import load_settings
from tokwatch.core.words import DAY, HOUR, MINUTE, SECOND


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
        ("past week", "2026-12-10 12:00", "2026-12-10 12:00"),
        ("last 7 days", "2026-12-10 12:00", "2026-12-10 12:00"),
        ("an hour ago", "2026-12-17 11:00", "2026-12-17 11:00"),
        ("last hour", "2026-12-17 11:00", "2026-12-17 11:00"),
        ("1mo", "2026-11-17 12:00", "2026-11-17 12:00"),
        ("90min", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("1h30m", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("1 hour 30 minutes", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("1h 30m ago", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("1 hour, and 30 mins", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("1.5h", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("10:30 AM", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("Thu, 17 Dec 2026 10:30:00 GMT", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("Thu Dec 17 10:30:00 UTC 2026", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("20261217T1030", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("2026-12-17T10:30:00.000Z", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("2026-12-17 05:30 -0500", "2026-12-17 10:30", "2026-12-17 10:30"),
        ("2d12h", "2026-12-15", "2026-12-15"),
        ("yesterday at 2pm", "2026-12-16 14:00", "2026-12-16 14:00"),
        ("12am", "2026-12-17", "2026-12-17"),
        ("monday noon", "2026-12-14 12:00", "2026-12-14 12:00"),
        ("Dec 17 14:00", "2026-12-17 14:00", "2026-12-17 14:00"),
        ("this week", "2026-12-14", "2026-12-21"),
        ("last week", "2026-12-07", "2026-12-14"),
        ("last month", "2026-11-01", "2026-12-01"),
        ("last year", "2025-01-01", "2026-01-01"),
        ("this year", "2026-01-01", "2027-01-01"),
        ("thursday", "2026-12-17", "2026-12-18"),
        ("last Thursday", "2026-12-10", "2026-12-11"),
        ("last december", "2025-12-01", "2026-01-01"),
        ("Sept 2026", "2026-09-01", "2026-10-01"),
        ("11/2026", "2026-11-01", "2026-12-01"),
        ("3-Dec-2026", "2026-12-03", "2026-12-04"),
        ("Feb 29", "2024-02-29", "2024-03-01"),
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
        ("1h30", "not a date"),
        ("30m1h", "not a date"),
        ("1h 1h", "not a date"),
        ("1y6m", "not a date"),
        ("1430", "not a date"),
        ("26-12-03", "not a date"),
        ("25:00", "not a date"),
        ("13pm", "not a date"),
        ("14:00 EST", "not a date"),
        ("this week 14:00", "not a date"),
        ("next week", "not a date"),
        ("monday 2026-12-17", "not a date"),
        ("dec 24 or so", "not a date"),
        ("0/5", "not a date"),
    ],
)
def test_a_date_that_is_unclear_is_refused_with_the_cause(typed, cause):
    with pytest.raises(UserError, match=cause):
        parse_moment(typed, START, False)


def local(text):
    return round(datetime.fromisoformat(text).timestamp() * SECOND)


def test_a_span_runs_up_to_now_and_ago_is_a_point():
    assert {parse_period(typed, START) for typed in ("7d", "past week", "last 7 days")} == {(START - 7 * DAY, START)}
    assert parse_period("a week ago", START) == (START - 7 * DAY, START - 7 * DAY)


def test_last_month_and_week_reach_over_the_new_year():
    now = local("2027-01-03 23:30")  # a Sunday
    assert parse_period("last month", now) == (local("2026-12-01"), local("2027-01-01"))
    assert parse_period("this week", now) == (local("2026-12-28"), local("2027-01-04"))
    assert parse_period("last week", now).end == parse_period("this week", now).start


@pytest.mark.parametrize(
    "typed, now, hours",
    [
        ("yesterday", "2026-03-30 00:30", 23),
        ("today", "2026-10-25 23:30", 25),
        ("last week", "2026-10-26 00:30", 169),
        ("24h", "2026-10-25 12:00", 24),
    ],
)
def test_periods_when_the_clocks_change(time_zone, typed, now, hours):
    time_zone("CET-1CEST,M3.5.0,M10.5.0/3")
    period = parse_period(typed, local(now))
    assert period.end - period.start == hours * HOUR


WORDS = ["last", "this", "week", "dec", "sat", "ago", "pm", "t", "z", "h", "y", "0", "12", "31", "0000", "9999", "2026"]


@given(st.lists(st.sampled_from([*WORDS, *" -/.:+,"]), max_size=8).map("".join))
def test_any_text_gives_a_period_or_is_refused(typed):
    with suppress(UserError):
        period = parse_period(typed, START)
        assert 0 < period.start <= period.end


def test_the_settings_file_takes_a_compound_span(config):
    config('[alerts]\nstalled = "1m 30s"')
    assert load_settings().alerts.stalled == MINUTE + 30 * SECOND


@pytest.mark.parametrize(
    "since, until, end",
    [
        ("Dec 1", "Dec 31", "2027-01-01"),
        ("monday", "sunday", "2026-12-21"),
        ("Dec 1", "Jan 15", "2027-01-16"),
        ("Dec 10", "Dec 5", "2026-12-06"),
        ("today", "yesterday", "2026-12-17"),
    ],
)
def test_a_range_may_end_on_a_day_that_is_soon_to_come(since, until, end):
    assert parse_range(since, until, START).end == datetime.fromisoformat(end).timestamp() * SECOND
