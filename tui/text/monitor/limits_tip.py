"""Telling a likely subscriber, once ever, how to see their limits."""

from pathlib import Path

from tokwatch.core.model.calls import WRITE_1H
from tokwatch.core.model.snapshot import SessionView, Snapshot
from tokwatch.core.places import state_folder
from tokwatch.tui.text.kit.spans import Line, first_fitting

_TURNS_LOOKED_AT = 5
_WORDINGS = (
    "On a subscription? To see your limits and what uses them up, run: tokwatch install statusline",
    "To see your subscription's limits, run: tokwatch install statusline",
    "For limits: tokwatch install statusline",
)


def needs_tip(snapshot: Snapshot) -> bool:
    return not snapshot.unread_files and any(map(_lacks_readings, snapshot.sessions))


def _lacks_readings(session: SessionView) -> bool:
    """A one-hour cache is the sign of a subscriber. A headless log, outside the client's folder, gets no tip."""
    if not session.live or session.meter.limits:
        return False
    turns, streams = session.controller.turns, session.controller.streams
    latest = turns.span(max(len(turns) - _TURNS_LOOKED_AT, 0), len(turns))
    return any(latest.column(WRITE_1H)) and all(Path(each.id).is_relative_to(each.home) for each, _ in streams)


def claim_tip() -> bool:
    """True only the first time. A tip that cannot be remembered is not given, or it would come on every run."""
    marker = Path(state_folder(), "limits-tip-shown")
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch(exist_ok=False)
    except OSError:
        return False
    return True


def tip_line(width: int) -> Line:
    return [(first_fitting(_WORDINGS, width), "dim")]
