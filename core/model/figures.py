"""Figures derived from an agent's turns: cache rebuilds, start-up cost, and its task in a plan."""

from typing import Literal, NamedTuple

KEPT_FREE = 33_000  # of a window, for a reply and a summary
PlanRole = Literal["implementer", "reviewer", "fix", "final review"]


class CacheRebuild(NamedTuple):
    turn: int  # counted from 1
    time: int
    tokens: int  # written again, when they could have been read
    cause: str
    is_logged: bool  # the provider gave the cause; otherwise it is inferred
    pause: int
    premium: float | None


class StartupCost(NamedTuple):
    tokens: int
    first_turn: int = 0  # nothing for a fork, whose first turn was another's
    reread: int = 0
    first_cost: float = 0
    reread_cost: float = 0
    resent: int = 0  # of all context, what was sent again as plain input because nothing is cached


class Overhead(NamedTuple):
    """What several agents spent on their starting context, in first turns and in re-reading it on later turns."""

    paid_again: int = 0  # tokens, for each subagent's first turn
    reread: int = 0
    cost: float = 0  # of both
    resent: int = 0


class PlanTask(NamedTuple):
    plan: int  # its index in the session
    number: str  # empty for the final review and its fixes
    role: PlanRole

    @property
    def name(self) -> str:
        if not self.number:
            return "Final review"
        return f"Tasks {self.number}" if is_multi_task(self.number) else f"Task {self.number}"


def is_multi_task(task_number: str) -> bool:
    return bool(task_number) and not task_number.replace(".", "").isalnum()


class AutoCompaction(NamedTuple):
    """A client's auto-compaction settings: at what size, and whether when idle. The defaults suit an unknown client."""

    window: int = 1_000_000  # it compacts a little below this
    when_idle: bool = False  # it also compacts a large idle session, just before a one-hour cache expires
