"""What tokwatch has asked of an agent or done to it, in the words of the row, the tail and the feed."""

from typing import NamedTuple

from tokwatch.core.model.events import Guarded
from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.core.words import plural
from tokwatch.tui.text.kit.spans import Line, clip

_ACTS = {
    "note": ("wrap-up sent", "accent"),
    "denial": ("denied by tokwatch", "warning"),
    "stop": ("stopped by tokwatch", "warning"),
    "news": ("told by tokwatch", "accent"),
}


class GuardStatus(NamedTuple):
    long: str
    short: str
    style: str


def guard_status(row: Row) -> GuardStatus | None:
    """The most serious step that the guard has taken, or is to take, in the agent's present run."""
    kinds = [act.event.kind for act in row.guard if act.event.time >= row.run_began]
    if row.ended:
        return GuardStatus("stopped", "stopped", "dim") if "stop" in kinds else None
    if row.request == "stopping":
        return GuardStatus("stopping", "stopping", "warning")
    if denials := kinds.count("denial"):
        return GuardStatus(f"denied ×{denials}", f"denied×{denials}", "warning")
    if row.ignored_for:
        return GuardStatus(f"ignored for {plural(row.ignored_for, 'turn')}", "↩ignored", "warning")
    if row.request == "pending":
        return GuardStatus("wrap-up pending", "↩pending", "accent")
    if row.request == "delivered" or "note" in kinds:
        return GuardStatus("wrap-up sent", "↩sent", "accent")
    return None


def ways_to_end(row: Row, session: SessionView) -> dict[str, str]:
    """The keys that can end this agent, and what each does. It is no use asking one to wrap up a second time."""
    if not session.traits.has_guard or row.role != "subagent" or row.ended:
        return {}
    return {"x": "stop"} if guard_status(row) else {"w": "wrap up", "x": "stop"}


def act_line(turn: int, act: Guarded, width: int) -> Line:
    what, style = _ACTS[act.kind]
    words = f"  {act.words}" if act.kind == "news" else ""
    return clip([(f"{max(turn, 0):>4} ", "dim"), (f"↩ {what}", style), (words, "dim")], width)
