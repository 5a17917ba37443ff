"""Plans in a session, and the part that each subagent plays in one."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from tokwatch.core.read.calls import TIME
from tokwatch.core.tree.session import Agent, Session

OPEN = 2**62  # the end of a window that has not ended

_PLAN_SKILLS = ("subagent-driven-development", "executing-plans", "execute-plan")
_CLOSING_SKILLS = ("finishing-a-development-branch", "brainstorming", "brainstorm", "writing-plans", "write-plan")
_NUMBER = r"[a-z]?\d+(?:\.\d+)?[a-z]?\b"
_TASKS = (
    rf"\btasks[ #]*({_NUMBER}(?: ?(?:[-–+&/,]|,? and|to|through) ?{_NUMBER})*)"
    rf"|\btask[ #-]*({_NUMBER}(?:[-–+&/]{_NUMBER}| ?(?:[+&,]|and) ?task {_NUMBER})*)"
)

PlanRole = Literal["implementer", "reviewer", "fix", "final review"]


class Plan(NamedTuple):
    record_id: str
    skill: str
    start: int
    end: int  # exclusive, as is the next
    after_end: int  # where the next plan starts
    inferred: bool = False


class Task(NamedTuple):
    plan: int  # its index in the session
    number: str  # empty for the final review and its fixes
    role: PlanRole

    @property
    def name(self) -> str:
        if not self.number:
            return "Final review"
        return f"Tasks {self.number}" if _is_several(self.number) else f"Task {self.number}"


def find_plans(session: Session, live: bool) -> list[Plan]:
    marks = sorted({mark for part in session.controller.parts for mark in part.track.marks})
    steps = [(mark, mark.name.rpartition(":")[2].strip("/ ").casefold()) for mark in marks]
    steps = [(mark, skill) for mark, skill in steps if skill in _PLAN_SKILLS + _CLOSING_SKILLS]
    plans: list[Plan] = []
    for (mark, skill), following in zip(steps, [*steps[1:], None], strict=False):
        if skill not in _PLAN_SKILLS:
            continue
        end = following[0].time if following else OPEN
        if plans and plans[-1].end == mark.time and not _has_calls(session, plans[-1]):
            plans[-1] = plans[-1]._replace(end=end)  # a command, and then the model's own call of the skill
            continue
        if plans:
            plans[-1] = plans[-1]._replace(after_end=mark.time)
        plans.append(Plan(mark.record_id or f"{session.id}@{mark.time}", skill, mark.time, end, OPEN))
    if plans and plans[-1].end == OPEN and not live:
        plans[-1] = _with_inferred_end(plans[-1], session)
    return plans


def task_of(agent: Agent, plans: list[Plan]) -> Task | None:
    for index, plan in enumerate(plans):
        if plan.start <= agent.started < plan.end and (part := part_in_plan(agent.name)):
            return Task(index, *part)
    return None


@lru_cache(maxsize=8192)
def part_in_plan(description: str) -> tuple[str, PlanRole] | None:
    """The model writes these descriptions, so they are matched loosely."""
    words = description.lower()
    number = _task_number(words)
    first = re.search(r"\b(implement|(?:re-?)?review|fix)", words)
    verb = first[1] if first else ""
    if number:
        return number, "fix" if verb == "fix" else "reviewer" if verb.endswith("review") else "implementer"
    if verb.endswith("review") and re.search(r"\bfinal\b|whole.branch|review code changes", words):
        return "", "final review"
    return ("", "fix") if verb == "fix" and re.search(r"\bfinal\b", words) else None


def names_several_tasks(description: str) -> bool:
    part = part_in_plan(description)
    return part is not None and _is_several(part[0])


def _task_number(words: str) -> str:
    found = re.search(_TASKS, words)
    return (found[1] or found[2]).replace("task ", "") if found else ""


def _is_several(number: str) -> bool:
    return not number.replace(".", "").isalnum()


def _has_calls(session: Session, plan: Plan) -> bool:
    tracks = [part.track for part in session.controller.parts]
    return any(plan.start <= time < plan.end for track in tracks for time in track.calls.column(TIME))


def _with_inferred_end(plan: Plan, session: Session) -> Plan:
    """Without a task or review dispatch there is nothing to infer from, and the plan takes the rest of the session."""
    dispatched = [
        agent
        for agent in session.subagents
        if agent.started >= plan.start and (part_in_plan(agent.name) or "review" in agent.name.lower())
    ]
    ends = [max(agent.account.turns.column(TIME), default=agent.started) + 1 for agent in dispatched]
    return plan._replace(end=max(ends, default=OPEN), inferred=True)
