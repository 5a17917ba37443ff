"""Search commands, whose exit status 1 is an answer and not a failure."""

import re

from tokwatch.core.sources.commands import QUOTED

NOTHING_FOUND = 1
_SEARCHES = ("grep ", "rg ", "diff ")


def only_searches(command: str) -> bool:
    """Whether every step is a search or a comparison."""
    if not command.lstrip().startswith(_SEARCHES):  # the usual case, and far quicker than the next
        return False
    steps = re.split(r"&&|;|\n", re.sub(QUOTED, "''", command))
    return all(step.lstrip().startswith(_SEARCHES) for step in steps)
