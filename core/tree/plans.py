"""Finds where a session carries out a written plan through a skill, and each subagent's task and role in it."""

import re
from functools import lru_cache
from typing import NamedTuple

from tokwatch.core.model.calls import TIME
from tokwatch.core.model.figures import PlanRole, PlanTask, is_multi_task
from tokwatch.core.model.plan_keys import is_same_plan
from tokwatch.core.tree.session import Agent, Session

OPEN = 2**62  # the end of a window that has not ended

PLAN_SKILLS = ("subagent-driven-development", "executing-plans", "execute-plan")
CLOSING_SKILLS = ("finishing-a-development-branch", "brainstorming", "brainstorm", "writing-plans", "write-plan")
_NUMBER = r"[a-z]?\d+(?:\.\d+)?[a-z]?\b"
_TASKS = (
    rf"\btasks[ #]*({_NUMBER}(?: ?(?:[-–+&/,]|,? and|to|through) ?{_NUMBER})*)"
    rf"|\btask[ #-]*({_NUMBER}(?:[-–+&/]{_NUMBER}| ?(?:[+&,]|and) ?task {_NUMBER})*)"
)


class Plan(NamedTuple):
    record_id: str
    skill: str
    start: int
    end: int  # exclusive
    after_end: int  # where the next plan starts
    inferred: bool = False
    file: str = ""
    file_key: int = 0
    has_dispatches: bool = True  # without any, an inferred end is only where the session stopped


def workflow_skill(name: str) -> str:
    """If this skill starts or ends a plan, returns its name without the plugin prefix; otherwise an empty string."""
    skill = name.rpartition(":")[2].strip("/ ").casefold()
    return skill if skill in PLAN_SKILLS + CLOSING_SKILLS else ""


def find_plans(session: Session, live: bool) -> list[Plan]:
    invocations = {
        (invoked.time, invoked.record_id): invoked
        for part in session.controller.parts
        for invoked in part.log.invocations
    }
    steps = [invoked for _, invoked in sorted(invocations.items()) if workflow_skill(invoked.name)]
    plans: list[Plan] = []
    for invoked, following in zip(steps, [*steps[1:], None], strict=False):
        skill, end = workflow_skill(invoked.name), following.time if following else OPEN
        if skill not in PLAN_SKILLS:
            continue
        if plans and plans[-1].end == invoked.time:
            # The same plan again; or a command, and then the model's own call of the skill.
            before = plans[-1]
            is_same = is_same_plan(before.file_key, invoked.plan_key)
            if is_same or not _has_calls(session, before):
                key = max(before.file_key, invoked.plan_key) if is_same else before.file_key or invoked.plan_key
                plans[-1] = before._replace(end=end, file=before.file or invoked.plan_file, file_key=key)
                continue
        if plans:
            plans[-1] = plans[-1]._replace(after_end=invoked.time)
        record_id = invoked.record_id or f"{session.id}@{invoked.time}"
        plans.append(Plan(record_id, skill, invoked.time, end, OPEN, file=invoked.plan_file, file_key=invoked.plan_key))
    if plans and plans[-1].end == OPEN and not live:
        plans[-1] = _with_inferred_end(plans[-1], session)
    return plans


def plan_task_of(agent: Agent, plans: list[Plan]) -> PlanTask | None:
    for index, plan in enumerate(plans):
        if plan.start <= agent.started < plan.end and (part := parse_task_and_role(agent.name)):
            return PlanTask(index, *part)
    return None


@lru_cache(maxsize=8192)
def parse_task_and_role(description: str) -> tuple[str, PlanRole] | None:
    """Returns the task number and role that an agent's description names, if any. It is matched loosely."""
    words = description.lower()
    if "_" in words and " " not in words:  # as Codex names its agents
        words = re.sub(r"(?<=\d)_(?=\d)", "-", words).replace("_", " ")
    named = re.search(_TASKS, words)
    number = (named[1] or named[2]).replace("task ", "") if named else ""
    first = re.search(r"\b(implement|(?:re-?)?review|fix)", words)
    verb = first[1] if first else ""
    if number and verb == "fix":
        return number, "fix"
    if number:
        return number, "reviewer" if verb.endswith("review") else "implementer"
    if verb.endswith("review") and re.search(r"\bfinal\b|whole.branch|review code changes", words):
        return "", "final review"
    return ("", "fix") if verb == "fix" and re.search(r"\bfinal\b", words) else None


def names_several_tasks(description: str) -> bool:
    part = parse_task_and_role(description)
    return part is not None and is_multi_task(part[0])


def is_plan_work(description: str) -> bool:
    return parse_task_and_role(description) is not None or "review" in description.lower()


def _has_calls(session: Session, plan: Plan) -> bool:
    return any(part.log.calls.between(plan.start, plan.end).rows for part in session.controller.parts)


def _with_inferred_end(plan: Plan, session: Session) -> Plan:
    """Returns the plan ended at the last turn of its task and review agents, or of the session if it had none."""
    dispatched = [agent for agent in session.subagents if agent.started >= plan.start and is_plan_work(agent.name)]
    ends = [max(agent.calls.turns.column(TIME), default=agent.started) for agent in dispatched or session.agents]
    return plan._replace(end=max(plan.start, *ends) + 1, inferred=True, has_dispatches=bool(dispatched))
