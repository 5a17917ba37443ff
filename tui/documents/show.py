"""What `show --json` prints."""

from tokwatch.core.model.limits import FIVE_HOUR, Limit, Shares
from tokwatch.core.model.snapshot import Alert, OffScreenAgent, PlanStatus, RestartAdvice, Row, SessionView, Snapshot
from tokwatch.core.sources.known import Sources
from tokwatch.core.words import iso_time
from tokwatch.tui.documents.common import (
    SCHEMA,
    Document,
    overhead_document,
    rounded_usd,
    spent_document,
    totals_document,
    unreadable_files_document,
)

_RECENT_CALLS = 20


def show_document(snapshot: Snapshot, sources: Sources) -> Document:
    sessions = [_session_document(session, sources) for session in snapshot.sessions]
    return {
        "schema": SCHEMA,
        **({"sessions": sessions} if snapshot.every_live else sessions[0]),
        "elsewhere": [_other_session_document(other) for other in snapshot.elsewhere],
        "damaged_lines": snapshot.damaged_lines,
        "too_long_lines": snapshot.too_long_lines,
        "unreadable_files": unreadable_files_document(dict(snapshot.unreadable)),
    }


def _session_document(session: SessionView, sources: Sources) -> Document:
    document = {
        "session_id": session.id,
        "harness": session.traits.harness,
        "cwd": session.cwd,
        "title": session.title,
        "live": session.live,
        "totals": totals_document(session.totals),
        "unlogged": totals_document(session.unlogged) if session.unlogged else None,
        "tokens_per_minute": session.burn,
        "run": _linked_sessions_document(session),
        "limits": [_limit_document(limit, session.meter.shares) for limit in session.meter.limits],
        "limit_points": _limit_share_document(session.points, session.meter.shares),
        "agents": [_agent_document(session.rows[agent], session) for agent in session.order],
        "advice": _advice_document(session.advice),
        "plan": _plan_document(session.plan) if session.plan else None,
        "startup": overhead_document(session.overhead),
        "unreadable_replies": session.unreadable_replies,
        "missing_transcripts": session.missing,
    }
    if session.answers:
        document["results"] = [{"text": sources.text(place), "is_error": failed} for place, failed in session.answers]
        document["unattributed"] = totals_document(session.unattributed)
    return document


def _agent_document(row: Row, session: SessionView) -> Document:
    return {
        "id": row.id,
        "parent": row.parent,
        "description": row.name,
        "role": row.role,
        "type": row.agent_type or None,
        "model": row.model or None,
        "effort": row.effort or None,
        "inherits_model": row.inherits_model,
        "state": row.state,
        "doing": row.doing or None,
        "started": iso_time(row.started),
        "last_active": iso_time(row.since),
        "turns": len(row.turns),
        "context": row.context,
        "startup_context": row.startup.tokens,
        "task": {"name": row.task.name, "role": row.task.role} if row.task else None,
        "totals": totals_document(row.totals),
        "limit_points": _limit_share_document(session.points_of(row.id), session.meter.shares),
        "guard": _guard_document(row),
        "files_edited": len(row.edits),
        "recent": [
            {"turn": call.turn, "tool": call.start.name, "target": call.start.target, "outcome": call.outcome}
            for call in row.recent[-_RECENT_CALLS:]
        ],
        "rebuilds": [
            {
                "turn": rebuild.turn,
                "tokens": rebuild.tokens,
                "cause": rebuild.cause,
                "premium_usd": rounded_usd(rebuild.premium),
            }
            for rebuild in row.rebuilds
        ],
        "alerts": [_alert_document(alert) for alert in row.alerts],
    }


def _alert_document(alert: Alert) -> Document:
    spent = spent_document(alert.runaway.spent) if alert.runaway else None
    return {"rule": alert.rule, "level": alert.level, "message": alert.message, "spent": spent}


def _other_session_document(other: OffScreenAgent) -> Document:
    alert = other.row.alerts[0]
    where = {"session_id": other.session.id, "project": other.project, "agent": other.row.id}
    return where | {"rule": alert.rule, "message": alert.message}


def _guard_document(row: Row) -> Document | None:
    if not (row.guard or row.request):
        return None
    return {
        "request": row.request or None,
        "notes": row.guarded("note"),
        "denials": row.guarded("denial"),
        "held": row.was_held,
        "stopped": row.guarded("stop") > 0,
        "ignored_turns": row.ignored_for,
        "acts": [{"turn": act.turn, "kind": act.event.kind, "message": act.event.words} for act in row.guard],
    }


def _linked_sessions_document(session: SessionView) -> Document:
    run = session.run
    return {
        "sessions": run.sessions if run else [session.id],
        "totals": totals_document(run.totals if run else session.totals),
        "saved": {"tokens": run.saved_tokens, "cost_usd": rounded_usd(run.saved_cost)} if run else None,
    }


def _limit_document(limit: Limit, shares: Shares | None) -> Document:
    document: Document = {
        "window": limit.window,
        "used_percentage": limit.used,
        "resets_at": iso_time(limit.resets),
        "read_at": iso_time(limit.read_at),
        "full_at": iso_time(limit.full_at),
        "reached": limit.reached,
        "overtaken": limit.overtaken,
    }
    if shares and limit.window == shares.window:
        document |= {"before_first_reading": shares.before, "elsewhere": round(shares.elsewhere, 2)}
    return document


def _limit_share_document(share: float | None, shares: Shares | None) -> Document | None:
    return None if share is None or shares is None else {FIVE_HOUR: None, shares.window: round(share, 2)}


def _plan_document(plan: PlanStatus) -> Document:
    return {
        "skill": plan.skill,
        "running": plan.running,
        "task": plan.task or None,
        "tasks_done": plan.done,
        "tasks": plan.total or None,
    }


def _advice_document(advice: RestartAdvice) -> Document:
    arithmetic = advice.arithmetic
    break_even = arithmetic.break_even if arithmetic else None
    return {
        "verdict": advice.verdict,
        "message": advice.message,
        "break_even_turns": None if break_even is None else round(break_even, 2),
        "fresh_start": arithmetic.fresh_start if arithmetic else None,
        "tokens_saved_per_turn": arithmetic.saved_tokens if arithmetic else None,
        "in_flight": advice.in_flight,
    }
