"""Types and names for a subscription's usage limits, each with a time window, and for who is using them up.

A window's id gives its length and, after that, its model if it has one: "five_hour", "30_day", "seven_day_opus".
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from tokwatch.core.model.streams import AgentKey
from tokwatch.core.words import DAY, HOUR, MINUTE, clean

FIVE_HOUR, SEVEN_DAY = "five_hour", "seven_day"
FABLE_WEEK = "seven_day_overage_included"  # Claude Code's id for the weekly Fable limit
_COUNTS = {"five": 5, "seven": 7}
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE}
_NAMED_LENGTHS = {DAY: ("daily", "day"), 7 * DAY: ("weekly", "week"), 30 * DAY: ("monthly", "month")}
_SEPARATELY_METERED = ("spark",)  # models whose calls count against no limit but their own


class Limit(NamedTuple):
    """The present state of one of a subscription's usage limits, whose window has not reset yet."""

    window: str
    used: float  # percent, as the client measured it
    resets: int
    read_at: int
    full_at: int = 0  # at the present rate; zero if that is not known, or is after the reset
    reached: bool = False  # a request was refused, or nothing is left
    worked_past: bool = False  # a call has succeeded since it was reached, as with extra usage or another model
    overtaken: bool = False  # calls have been made since, and brought no reading

    @property
    def locks_out(self) -> bool:
        return self.reached and not self.worked_past


class LimitConsumer(NamedTuple):
    """An agent of any session on this machine, and its estimated share of a limit in percentage points."""

    session: str
    agent: str
    name: str
    project: str
    points: float
    seen_working: int = 0  # when; zero once it has ended


class PointsPerDollar(NamedTuple):
    """How many percentage points of a limit are used by a dollar's worth of calls at API prices."""

    window: str
    points: float


class Shares(NamedTuple):
    """Who has used how many percentage points of one limit. The total is measured, and its division is estimated."""

    window: str
    by_agent: Mapping[AgentKey, float]
    by_session: Mapping[str, float]
    before: float  # used before the first reading, by whom is not known
    elsewhere: float  # rises that this machine's calls do not explain
    per_dollar: float  # at API prices; zero until enough rises have been seen
    heaviest: tuple[LimitConsumer, ...]  # in the whole window, the heaviest first
    heaviest_now: LimitConsumer | None  # at work, and large in the latest rises; its points are the whole window's
    ended_at: int  # the last call of the agents that caused most of the latest rises, if they have ended; else zero


class Meter(NamedTuple):
    """The usage limits that apply to a session, and who has used them. Empty for a session with an API key."""

    limits: tuple[Limit, ...] = ()  # the shortest window first
    shares: Shares | None = None  # of the account's shortest window

    @property
    def rate(self) -> PointsPerDollar | None:
        shares = self.shares
        return PointsPerDollar(shares.window, shares.per_dollar) if shares and shares.per_dollar else None


class _WindowKind(NamedTuple):
    length: int  # zero for an id that is not understood
    adjective: str
    short: str
    model: str


@lru_cache(maxsize=64)
def _kind_of(window: str) -> _WindowKind:
    number, _, rest = window.partition("_")
    unit, _, model = rest.partition("_")
    count = int(number) if number.isdecimal() and len(number) < 7 else _COUNTS.get(number, 0)
    length = count * _UNITS.get(unit, 0)
    if not length:
        return _WindowKind(0, "usage", "usage", "")
    adjective, short = _NAMED_LENGTHS.get(length, (f"{count}-{unit}", f"{count}{unit[0]}"))
    return _WindowKind(length, adjective, short, "fable" if window == FABLE_WEEK else model)


def window_id(length: int, model: str = "") -> str:
    """Returns the id of a window, such as "five_hour". `length` is in milliseconds, and a whole number of minutes."""
    unit = next(unit for unit, size in _UNITS.items() if length % size == 0)
    plain = {5 * HOUR: FIVE_HOUR, 7 * DAY: SEVEN_DAY}.get(length, f"{length // _UNITS[unit]}_{unit}")
    return f"{plain}_{model}" if model else plain


def window_name(window: str) -> str:
    """Returns a window's name for sentences, such as "5-hour limit" or "weekly Opus limit"."""
    return " ".join(filter(None, (_kind_of(window).adjective, _model_in_words(window), "limit")))


def short_name(window: str) -> str:
    """Returns a window's name for narrow places, such as "5h" or "Opus week"."""
    return f"{_model_in_words(window)} {_kind_of(window).short}".lstrip()


def _model_in_words(window: str) -> str:
    return clean(model_of(window).replace("_", " ").capitalize(), 20)


def model_of(window: str) -> str:
    """Returns the model that a window is limited to, such as "opus", or "" if it has none."""
    return _kind_of(window).model


def window_length(window: str) -> int:
    """Returns a window's length in milliseconds. A week is assumed where the id does not tell."""
    return _kind_of(window).length or 7 * DAY


def is_account_wide(window: str) -> bool:
    """Whether a window covers the whole account, and not just one model. False if its id is not understood."""
    return bool(_kind_of(window).length) and not model_of(window)


def own_limit_name(model: str) -> str:
    """Returns the name of the model's own usage limit, such as "spark", if it is exempt from the account's; else ""."""
    return next((name for name in _SEPARATELY_METERED if name in model.lower()), "")


def counts_against(window: str, model: str) -> bool:
    """Whether calls on this model are known to count against this usage limit."""
    if is_account_wide(window):
        return not own_limit_name(model)
    return bool(model_of(window)) and model_of(window) in model.lower()


def points(share: float) -> str:
    """Formats an estimated share of a limit, such as "≈4%"."""
    if share < 0.95:
        return "<0.1%" if share < 0.05 else f"≈{share:.1f}%"
    return f"≈{share:.0f}%"


def in_points(cost: float | None, rate: PointsPerDollar | None) -> str:
    """Words a cost as a share of a limit, such as "≈2% of the 5-hour limit". Empty if the cost or rate is unknown."""
    return f"{points(cost * rate.points)} of the {window_name(rate.window)}" if cost and rate else ""
