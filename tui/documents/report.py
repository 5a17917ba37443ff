"""What `report --json` prints."""

from tokwatch.core.history.groups import Group
from tokwatch.core.history.plans import PlanSpend
from tokwatch.core.history.savings import Saving
from tokwatch.core.history.study import Spread, Study
from tokwatch.core.history.summary import Subagent
from tokwatch.core.judge.plans import OPEN, names_several_tasks
from tokwatch.core.tree.totals import total
from tokwatch.core.words import iso_time
from tokwatch.tui.documents.common import SCHEMA, Document, overhead_document, totals_document, unreadable_document, usd


def report_document(study: Study, by: str | None, groups: list[Group]) -> Document:
    totals, flaws = study.totals, study.flaws
    grouping = [{"key": group.key, "label": group.label, "totals": totals_document(group.totals)} for group in groups]
    return {
        "schema": SCHEMA,
        "first_call": iso_time(study.first_call),
        "last_call": iso_time(study.last_call),
        "session_count": len(study.sessions),
        "totals": totals_document(totals),
        **({"by": by, "groups": grouping} if by else {}),
        "cost_by_kind": None
        if totals.cost is None
        else {
            "input": usd(totals.input_cost),
            "cache_write": usd(totals.write_cost),
            "cache_read": usd(totals.read_cost),
            "output": usd(totals.output_cost),
            "web_search": usd(totals.search_cost),
        },
        "controllers": totals_document(study.controllers),
        "subagents": {
            "totals": totals_document(study.subagents),
            **_spread(study.spread),
            "histogram": [band._asdict() for band in study.bands],
            "outliers": [_outlier(outlier) for outlier in study.outliers],
        },
        "plans": [_plan(spend) for spend in study.plans],
        "in_plans": {
            "controllers": totals_document(total(spend.controller for spend in study.plans)),
            "subagents": totals_document(total(spend.subagents for spend in study.plans)),
            **_spread(study.in_plans),
        },
        "after_plans": totals_document(total(spend.after for spend in study.plans)),
        "startup": {"median_tokens": study.median_startup, **overhead_document(study.overhead)},
        "rebuilds": [
            {"cause": cause, "count": count, "tokens": tokens, "premium_usd": usd(premium)}
            for cause, count, tokens, premium in study.rebuilds
        ],
        "estimated_savings": {
            "clearing_when_due": _saving(study.saved_by_clearing),
            "splitting_long_subagents": _saving(study.saved_by_splitting),
        },
        "damaged_lines": flaws.damaged_lines,
        "too_long_lines": flaws.too_long_lines,
        "unreadable_replies": flaws.unreadable_replies,
        "unreadable_files": unreadable_document(study.unreadable),
    }


def _spread(spread: Spread) -> Document:
    """With no subagents there is no median, and no share."""
    figures = {name: value if spread.subagent_count else None for name, value in spread._asdict().items()}
    return figures | {"subagent_count": spread.subagent_count}


def _outlier(outlier: Subagent) -> Document:
    return {
        "session_id": outlier.session.id,
        "id": outlier.id,
        "description": outlier.name,
        "model": outlier.model,
        "turns": outlier.turns,
        "several_tasks": names_several_tasks(outlier.name),
        "totals": totals_document(outlier.totals),
    }


def _plan(spend: PlanSpend) -> Document:
    plan = spend.plan
    return {
        "session_id": spend.session.id,
        "project": spend.session.project,
        "skill": plan.skill,
        "start": iso_time(plan.start),
        "end": None if plan.end == OPEN else iso_time(plan.end),
        "end_inferred": plan.inferred,
        "controller": totals_document(spend.controller),
        "subagents": totals_document(spend.subagents),
        "after": totals_document(spend.after),
        "subagent_count": len(spend.agents),
        "controller_median_context": spend.median_context,
        "controller_turns_per_dispatch": spend.controller_turns / len(spend.agents) if spend.agents else None,
    }


def _saving(saving: Saving) -> Document:
    return {"tokens": saving.tokens, "cost_usd": usd(saving.cost), "restarts": saving.restarts}
