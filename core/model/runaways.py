"""Types for runaways (spending with no progress to show), and for the agent activity used to detect them."""

from typing import NamedTuple

from msgspec import Struct

from tokwatch.core.model.events import Sender
from tokwatch.core.model.totals import Totals

# The most exact name comes first. One incident gets the first name that fits most of its spend.
RULES = ("stuck", "rebuilding", "compacting", "loop", "polling", "swarm", "respawning", "unattended")
SESSION_RULES = ("swarm", "respawning", "unattended")  # they concern no single agent
TOKENS_PER_DOLLAR = 5_000_000  # what stands for a dollar on a model with no known price


class Milestones(Struct, array_like=True):
    """The times of an agent's prompts, edits, wake-ups and so on, for detecting runaways. Each list is oldest first."""

    requests: list[int] = []  # a person's prompts and answers
    changes: list[int] = []  # edits, commits, and other calls that plainly write
    new_calls: list[int] = []  # tool calls unlike any of its recent ones
    wake_ups: list[tuple[int, Sender]] = []  # when it took up work again, and who made it
    questions: list[tuple[int, int]] = []  # when it asked the user, and when the answer came


class Runaway(NamedTuple):
    rule: str
    agent: str  # the row that carries its alert: the controller's, if it concerns the whole session
    start: int  # the time of the first call that it counts
    raised: int  # when it reached its rule's threshold
    last: int  # the time of the last call that it counts
    spent: Totals
    size: int  # how many polls, failures, rebuilds, compactions, agents or sessions it has
    is_open: bool  # nothing has ended it, at least up to its agent's last turn
    about: str = ""  # the tool call that it repeats, or the cause of its rebuilds
    context: int = 0  # at its last call
    woken_by: Sender = "user"  # what keeps it going; "user" if it goes on by itself
    takes_turns: bool = False  # it is stuck on two or three failures that come in turn
    others: tuple[str, ...] = ()  # further agents that take part
    gets_work_done: bool = False  # its cache expires between wake-ups that change something, so it is never held

    @property
    def worth(self) -> float:
        return worth(self.spent)


def worth(spent: Totals) -> float:
    """Returns a cost in dollars to compare with thresholds. Calls with no known price are estimated from tokens."""
    unpriced = spent.tokens * spent.unpriced_calls / spent.calls if spent.unpriced_calls else 0
    return (spent.cost or 0) + unpriced / TOKENS_PER_DOLLAR
