"""Counts how many of a plan's numbered tasks are done, also across a /clear."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tokwatch.core.model.events import ToDo
from tokwatch.core.model.plan_keys import is_same_plan
from tokwatch.core.model.snapshot import PlanStatus, Row
from tokwatch.core.tree.plans import parse_task_and_role

_MOST_TASKS = 500


class TaskCount(NamedTuple):
    """Which of a plan's tasks have been dispatched and implemented, by number. Tasks 2a and 2b both count as 2."""

    dispatched: frozenset[tuple[int, int]]  # when, and which task
    implemented: frozenset[int]

    @classmethod
    def of(cls, rows: Iterable[Row], plan: int) -> "TaskCount":
        dispatched: set[tuple[int, int]] = set()
        implemented: set[int] = set()
        for row in rows:
            if row.task and row.task.plan == plan:
                numbers = _numbers_in(row.task.number)
                dispatched.update((row.started, number) for number in numbers)
                # A task is also implemented once it is under review, or its implementer is resumed for a fix.
                if row.state == "done" or row.run_began or row.task.role != "implementer":
                    implemented |= numbers
        return cls(frozenset(dispatched), frozenset(implemented))

    def joined(self, other: "TaskCount") -> "TaskCount":
        return TaskCount(self.dispatched | other.dispatched, self.implemented | other.implemented)

    @property
    def first(self) -> int | None:
        """The task that was dispatched first."""
        return min(self.dispatched)[1] if self.dispatched else None

    def progress(self, to_dos: Iterable[ToDo]) -> tuple[frozenset[int], int]:
        """Returns which tasks are done, and how many there are (zero unless the to-do list numbers them).

        A plan that is taken up at Task 7, as after /clear, has six done. Only the first dispatch decides that, so a
        later one with a lower number cannot lower the count.
        """
        done = self.implemented.union(range(1, self.first or 1))
        parts = (parse_task_and_role(to_do.text) for to_do in to_dos)
        listed = {number for part in parts if part for number in _numbers_in(part[0])}
        if not listed:
            return done, 0
        numbers = listed.union(number for _, number in self.dispatched)
        return done, max(numbers) + 1 if 0 in numbers else max(numbers)


def plan_across_clear(before: PlanStatus | None, plan: PlanStatus | None) -> PlanStatus | None:
    """Returns `plan` with the tasks that were done before a /clear added, if `before` is the same plan.

    Plans are compared by their files. If either file is unknown, they are the same unless `plan` starts afresh.
    """
    if not before or not plan or before.is_closed:
        return plan
    goes_on = is_same_plan(before.file_key, plan.file_key) if before.file_key and plan.file_key else not plan.is_fresh
    if not goes_on:
        return plan
    done = before.done_tasks | plan.done_tasks
    total = max(before.total, plan.total, len(done)) if before.total or plan.total else 0
    return plan._replace(done_tasks=done, total=total, file_key=plan.file_key or before.file_key)


def _numbers_in(task_number: str) -> set[int]:
    numbers: set[int] = set()
    for first, last in re.findall(r"(\d+)(?:\.\d+)?[a-z]?(?: ?(?:[-–]|to|through) ?(\d+))?", task_number):
        numbers.update(range(int(first), min(int(last or first), _MOST_TASKS) + 1))
    return numbers
