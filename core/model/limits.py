"""A subscription's windows, and who is using them up."""

from collections.abc import Mapping
from typing import NamedTuple

from tokwatch.core.model.streams import AgentKey
from tokwatch.core.words import DAY, HOUR

FIVE_HOUR, SEVEN_DAY = "five_hour", "seven_day"
_NAMES = {
    FIVE_HOUR: "5-hour limit",
    SEVEN_DAY: "weekly limit",
    "seven_day_opus": "weekly Opus limit",
    "seven_day_sonnet": "weekly Sonnet limit",
}


class Limit(NamedTuple):
    """A window that has not reset yet."""

    window: str
    used: float  # percent, as the client measured it
    resets: int
    read_at: int
    full_at: int = 0  # at the present rate; zero if that is not known, or is after the reset
    reached: bool = False  # a request was refused, or nothing is left
    worked_past: bool = False  # a call has succeeded since it was reached, as with extra usage or another model

    @property
    def locks_out(self) -> bool:
        return self.reached and not self.worked_past


class User(NamedTuple):
    """An agent of any session on this machine, and its estimated part in a window."""

    session: str
    agent: str
    name: str
    project: str
    points: float
    seen_working: int = 0  # when; zero once it has ended


class Shares(NamedTuple):
    """The percentage points of a five-hour window. The rises are measured, and how they are shared is estimated."""

    by_agent: Mapping[AgentKey, float]
    by_session: Mapping[str, float]
    before: float  # used before the first reading, by whom is not known
    elsewhere: float  # rises that this machine's calls do not explain
    per_dollar: float  # at API prices; zero until enough rises have been seen
    heaviest: tuple[User, ...]  # in the whole window, the heaviest first
    heaviest_now: User | None  # at work, with a large part in the latest rises; its points are the whole window's


class Meter(NamedTuple):
    """All that is known of one account's limits. Empty for a user with an API key."""

    limits: tuple[Limit, ...] = ()  # the shortest window first
    shares: Shares | None = None

    @property
    def per_dollar(self) -> float:
        return self.shares.per_dollar if self.shares else 0


def window_name(window: str) -> str:
    return _NAMES.get(window, "usage limit")


def model_of(window: str) -> str:
    """Such as "opus", for a limit on one model. Empty for a limit on all."""
    return window.removeprefix(SEVEN_DAY).lstrip("_") if window in _NAMES and window != FIVE_HOUR else ""


def window_length(window: str) -> int:
    return 5 * HOUR if window == FIVE_HOUR else 7 * DAY


def points(share: float) -> str:
    """An estimated share of a window."""
    if share < 0.95:
        return "<0.1%" if share < 0.05 else f"≈{share:.1f}%"
    return f"≈{share:.0f}%"


def in_points(cost: float | None, per_dollar: float) -> str:
    """Empty where the price or the rate is not known."""
    return f"{points(cost * per_dollar)} of the {window_name(FIVE_HOUR)}" if cost and per_dollar else ""
