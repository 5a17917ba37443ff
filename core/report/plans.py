"""The cost of carrying out each written plan, and of the work after it. A plan may span forks and /clear."""

from collections import defaultdict
from typing import NamedTuple

from tokwatch.core.archive.selection import AgentCalls, SelectedCalls
from tokwatch.core.archive.spend import SessionLabel
from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.calls import CONTEXT, TIME
from tokwatch.core.model.plan_keys import is_same_plan, name_key
from tokwatch.core.model.totals import Totals, median, total
from tokwatch.core.projects import project_name
from tokwatch.core.report.subtotals import SubagentTotals, subagents_in
from tokwatch.core.tree.plans import OPEN, Plan
from tokwatch.core.words import DAY

_LONGEST_BREAK = 7 * DAY  # after that, a file of the same name is taken for another plan


class PlanSpend(NamedTuple):
    session: SessionLabel  # the first
    plan: Plan
    controller: Totals
    subagents: Totals
    after: Totals
    agents: list[SubagentTotals]
    controller_turns: int
    median_context: float


def plan_spends(selected: SelectedCalls, priced: list[tuple[AgentCalls, Totals]], prices: Prices) -> list[PlanSpend]:
    """What was spent during and after each plan of a session group. Plans with no selected call are left out."""
    by_session, firsts = _plans_by_session(selected)
    within: dict[str, list[tuple[AgentCalls, Totals]]] = defaultdict(list)
    after: dict[str, list[Totals]] = defaultdict(list)
    for spent, whole in priced:
        for plan in by_session.get(spent.session.id, ()):
            if (calls := spent.calls.between(plan.start, plan.end)) is spent.calls:
                within[plan.record_id].append((spent, whole))
                break
            if calls.rows:
                within[plan.record_id].append((spent._replace(calls=calls), prices.totals(calls)))
            if (calls := spent.calls.between(plan.end, plan.after_end)).rows:
                after[plan.record_id].append(whole if calls is spent.calls else prices.totals(calls))
    return [_plan_spend(*firsts[name], within[name], total(after[name])) for name in within | after]


def _plan_spend(session: SessionLabel, plan: Plan, priced: list[tuple[AgentCalls, Totals]], after: Totals) -> PlanSpend:
    own = [(spent, totals) for spent, totals in priced if spent.agent.role == "controller"]
    others = total(totals for spent, totals in priced if spent.agent.role != "controller")
    contexts = [context for spent, _ in own if spent.are_turns for context in spent.calls.column(CONTEXT)]
    controller = total(totals for _, totals in own)
    return PlanSpend(session, plan, controller, others, after, subagents_in(priced), len(contexts), median(contexts))


def _plans_by_session(selected: SelectedCalls) -> tuple[dict[str, list[Plan]], dict[str, tuple[SessionLabel, Plan]]]:
    """Returns two maps: session id to the plans that ran in it, and plan id to (first session, whole plan)."""
    first_calls: dict[str, int] = {}
    for spent in selected.by_agent:
        if spent.agent.role == "controller":
            first_calls[spent.made_in] = min(spent.calls.value(0, TIME), first_calls.get(spent.made_in, OPEN))
    copies: dict[str, list[tuple[SessionLabel, Plan]]] = defaultdict(list)
    for session in sorted(selected.sessions, key=lambda each: (first_calls.get(each.name.id, OPEN), each.name.id)):
        for plan in session.plans:
            copies[plan.record_id].append((session.name, plan))
    by_session: dict[str, list[Plan]] = defaultdict(list)
    wholes: dict[str, tuple[SessionLabel, Plan]] = {}
    for run in _join_invocations(list(copies.values())):
        first_session, first = run[0][0]
        for found in run:
            end = _furthest_copy(found).end if found is run[-1] else OPEN
            for name, plan in found:
                by_session[name.id].append(
                    plan._replace(record_id=first.record_id, end=end if plan.inferred else plan.end)
                )
        last = _furthest_copy(run[-1])
        wholes[first.record_id] = first_session, first._replace(end=last.end, inferred=last.inferred)
    return by_session, wholes


_Copies = list[tuple[SessionLabel, Plan]]  # one invocation of a plan, in each fork that holds it


def _furthest_copy(copies: _Copies) -> Plan:
    """Of the forks' copies of one plan, returns the one that ended last, preferring those that launched agents."""
    return max((plan for _, plan in copies), key=lambda plan: (plan.has_dispatches, plan.end))


def _join_invocations(invocations: list[_Copies]) -> list[list[_Copies]]:
    """Groups plan-skill invocations into plans: an unfinished plan resumes when its project runs that file again."""
    runs: list[list[_Copies]] = []
    latest: dict[str, dict[int, list[_Copies]]] = {}  # by project and file name, then by file key; the most recent last
    for copies in sorted(invocations, key=lambda copies: copies[0][1].start):
        session, plan = copies[0]
        alike = latest.setdefault(f"{project_name(session.folder)} {name_key(plan.file_key)}", {})
        key = next((key for key in reversed(alike) if is_same_plan(key, plan.file_key)), 0)
        before = _furthest_copy(alike[key][-1]) if key else None
        if before and (before.inferred or before.end == OPEN) and plan.start - before.end < _LONGEST_BREAK:
            run, key = alike.pop(key), max(key, plan.file_key)
        else:
            run, key = [], plan.file_key
            runs.append(run)
        run.append(copies)
        alike.pop(key, None)
        alike[key] = run
    return runs
