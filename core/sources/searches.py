"""Search commands, whose exit status 1 is an answer and not a failure."""

import re

NOTHING_FOUND = 1


def only_searches(command: str) -> bool:
    """Whether every step is a search or a comparison."""
    steps = re.split(r"&&|;|\n", re.sub(r"\"[^\"]*\"|'[^']*'", "''", command))
    return all(step.lstrip().startswith(("grep ", "rg ", "diff ")) for step in steps)
