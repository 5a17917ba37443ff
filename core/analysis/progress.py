"""How far a plan has got."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tokwatch.core.analysis.plans import part_in_plan
from tokwatch.core.model.events import ToDo
from tokwatch.core.model.snapshot import Row

_MOST_TASKS = 500


class TaskCount(NamedTuple):
    """Task numbers. Tasks 2a and 2b both count as 2."""

    dispatched: frozenset[int]
    implemented: frozenset[int]

    @classmethod
    def of(cls, rows: Iterable[Row], plan: int) -> "TaskCount":
        dispatched: set[int] = set()
        implemented: set[int] = set()
        for row in rows:
            if row.task and row.task.plan == plan:
                numbers = _numbers_in(row.task.number)
                dispatched |= numbers
                # An implementer that is resumed to mend something had finished, and so had one under review.
                if row.state == "done" or row.run_began or row.task.role != "implementer":
                    implemented |= numbers
        return cls(frozenset(dispatched), frozenset(implemented))

    def joined(self, other: "TaskCount") -> "TaskCount":
        return TaskCount(self.dispatched | other.dispatched, self.implemented | other.implemented)

    def progress(self, to_dos: Iterable[ToDo]) -> tuple[int, int]:
        """Tasks done, and in all. A plan that is taken up at Task 7, as after /clear, has six behind it."""
        behind = max(min(self.dispatched, default=1) - 1, 0)
        parts = (part_in_plan(to_do.text) for to_do in to_dos)
        listed = {number for part in parts if part for number in _numbers_in(part[0])}
        total = max(listed | self.dispatched) + (0 in listed | self.dispatched) if listed else 0
        return behind + len(self.implemented), total


def _numbers_in(task_number: str) -> set[int]:
    numbers: set[int] = set()
    for first, last in re.findall(r"(\d+)(?:\.\d+)?[a-z]?(?: ?(?:[-–]|to|through) ?(\d+))?", task_number):
        numbers.update(range(int(first), min(int(last or first), _MOST_TASKS) + 1))
    return numbers
