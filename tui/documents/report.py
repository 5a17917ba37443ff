"""What `report --json` prints."""

from typing import TYPE_CHECKING

from tokwatch.core.model.totals import Totals, total
from tokwatch.core.projects import project_name
from tokwatch.core.report.findings import ReportFindings, SubagentStats, totals_by_harness
from tokwatch.core.report.plans import PlanSpend
from tokwatch.core.report.subtotals import SubagentTotals, Subtotal, WeekTotals
from tokwatch.core.report.windows import HeavyAgent, PastWindow, WindowReport
from tokwatch.core.runaways.wording import sentence
from tokwatch.core.suggestions.savings import Saving
from tokwatch.core.tree.plans import OPEN
from tokwatch.core.words import SECOND, clean, iso_time
from tokwatch.tui.documents.common import (
    SCHEMA,
    Document,
    overhead_document,
    rounded_usd,
    spent_document,
    totals_document,
    unreadable_files_document,
)
from tokwatch.tui.documents.profile import suggestion_document

if TYPE_CHECKING:
    from tokwatch.core.report.runaways import PastRunaway  # the plain report has no use for the rules

WINDOW_FIELDS = (
    "account",
    "start",
    "resets_at",
    "peak_percentage",
    "locked_out_seconds",
    "before_first_reading",
    "elsewhere",
)


def report_document(findings: ReportFindings | None, by: str | None, subtotals: list[Document]) -> Document:
    """Builds the report's JSON. `findings` is None if there are usage-limit windows to list but no calls."""
    if findings is None:
        return {"schema": SCHEMA, "totals": totals_document(Totals()), "by": by, "groups": subtotals}
    totals, flaws = findings.totals, findings.flaws
    return {
        "schema": SCHEMA,
        "first_call": iso_time(findings.first_call),
        "last_call": iso_time(findings.last_call),
        "session_count": len(findings.sessions),
        "totals": totals_document(totals),
        "unlogged": totals_document(findings.unlogged) if findings.unlogged else None,
        "by_harness": {name: totals_document(each) for name, each in totals_by_harness(findings).items()},
        "from_history": totals_document(findings.from_history),
        **({"by": by, "groups": subtotals} if by else {}),
        "cost_by_kind": None
        if totals.cost is None
        else {
            "input": rounded_usd(totals.input_cost),
            "cache_write": rounded_usd(totals.write_cost),
            "cache_read": rounded_usd(totals.read_cost),
            "output": rounded_usd(totals.output_cost),
            "web_search": rounded_usd(totals.search_cost),
            **({"logged_by_client": rounded_usd(totals.client_cost)} if totals.client_cost else {}),
        },
        "controllers": totals_document(findings.controllers),
        "subagents": {
            "totals": totals_document(findings.subagents),
            **_subagent_stats_document(findings.spread),
            "histogram": [band._asdict() for band in findings.bands],
            "outliers": [_outlier_document(outlier) for outlier in findings.outliers],
        },
        "plans": [_plan_document(spend) for spend in findings.plans],
        "in_plans": {
            "controllers": totals_document(total(spend.controller for spend in findings.plans)),
            "subagents": totals_document(total(spend.subagents for spend in findings.plans)),
            **_subagent_stats_document(findings.in_plans),
        },
        "after_plans": totals_document(total(spend.after for spend in findings.plans)),
        "startup": {"median_tokens": findings.median_startup, **overhead_document(findings.overhead)},
        "rebuilds": [
            {"cause": cause, "count": count, "tokens": tokens, "premium_usd": rounded_usd(premium)}
            for cause, count, tokens, premium in findings.rebuilds
        ],
        "suggestions": [suggestion_document(suggestion) for suggestion in findings.suggestions],
        "estimated_savings": {
            "clearing_when_due": _saving_document(findings.saved_by_clearing),
            "splitting_long_subagents": _saving_document(findings.saved_by_splitting),
        },
        "weeks": [_week_document(week) for week in findings.weeks],
        "damaged_lines": flaws.damaged_lines,
        "too_long_lines": flaws.too_long_lines,
        "unreadable_replies": flaws.unreadable_replies,
        "missing_transcripts": flaws.missing_transcripts,
        "history_problems": [clean(problem, 2000) for problem in findings.history_problems],
        "unreadable_files": unreadable_files_document(findings.unreadable),
    }


def subtotal_document(subtotal: Subtotal) -> Document:
    document: Document = {"key": subtotal.key, "label": subtotal.label, "totals": totals_document(subtotal.totals)}
    return document | {"harness": subtotal.harness} if subtotal.harness else document


def window_documents(report: WindowReport) -> list[Document]:
    documents = [subtotal_document(window.subtotal) | _window_document(window) for window in report.windows]
    if report.has_outside_use:
        locked_out = {"locked_out_seconds": report.locked_outside // SECOND, "heaviest": []}
        documents.append(
            subtotal_document(report.outside) | dict.fromkeys(("harness", "window", *WINDOW_FIELDS)) | locked_out
        )
    return documents


def _window_document(window: PastWindow) -> Document:
    shares = window.shares
    return {
        "harness": window.account.harness,
        "account": clean(window.account.folder, 1000),
        "window": window.name,
        "start": iso_time(window.start),
        "resets_at": iso_time(window.end),
        "peak_percentage": window.peak,
        "locked_out_seconds": window.locked_out // SECOND,
        "before_first_reading": shares.before if shares else None,
        "elsewhere": round(shares.elsewhere, 2) if shares else None,
        "heaviest": [
            _heavy_agent(agent) | {"title": window.titles.get(agent.consumer.session)} for agent in window.heaviest
        ],
    }


def _heavy_agent(agent: HeavyAgent) -> Document:
    return {
        "session_id": agent.consumer.session,
        "id": agent.consumer.agent,
        "description": agent.consumer.name,
        "project": agent.consumer.project,
        "points": None if agent.points is None else round(agent.points, 2),
        "totals": totals_document(agent.totals),
    }


def _subagent_stats_document(spread: SubagentStats) -> Document:
    """JSON for a set of subagents: count, medians, and the heaviest ones' share. With none, the figures are null."""
    figures = {name: value if spread.subagent_count else None for name, value in spread._asdict().items()}
    return figures | {"subagent_count": spread.subagent_count}


def _outlier_document(outlier: SubagentTotals) -> Document:
    return {
        "session_id": outlier.session.id,
        "harness": outlier.session.harness,
        "id": outlier.id,
        "description": outlier.name,
        "model": outlier.model,
        "turns": outlier.turns,
        "several_tasks": outlier.has_several_tasks,
        "totals": totals_document(outlier.totals),
    }


def _plan_document(spend: PlanSpend) -> Document:
    plan = spend.plan
    return {
        "session_id": spend.session.id,
        "harness": spend.session.harness,
        "project": project_name(spend.session.folder),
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


def _week_document(week: WeekTotals) -> Document:
    work = week.work
    return {
        "monday": week.monday.isoformat(),
        "partial": week.is_part,
        "totals": totals_document(work.totals),
        "turns": work.turns,
        "dispatches": work.dispatches,
        "tokens_per_turn": work.per_turn(work.totals.tokens),
        "context_per_turn": work.per_turn(work.context),
        "cost_usd_per_turn": rounded_usd(work.per_turn(work.totals.cost)),
        "tokens_per_dispatch": work.per_dispatch(work.dispatched.tokens),
        "cost_usd_per_dispatch": rounded_usd(work.per_dispatch(work.dispatched.cost)),
    }


def _saving_document(saving: Saving) -> Document:
    return {"tokens": saving.tokens, "cost_usd": rounded_usd(saving.cost), "restarts": saving.restarts}


def runaway_document(past: "PastRunaway") -> Document:
    runaway = past.runaway
    return {
        "session_id": past.session.id,
        "agent": runaway.agent,
        "rule": runaway.rule,
        "start": iso_time(runaway.start),
        "spent": spent_document(runaway.spent),
        "message": sentence(runaway, past.agent_name, is_over=True),
    }
