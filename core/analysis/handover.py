"""A note from which a fresh session or agent can carry the work on."""

from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.sources.known import Sources

LONGEST = 8000  # characters


def hand_over(sources: Sources, session: SessionView, agent: str = CONTROLLER, room: int = LONGEST) -> str:
    """Reads the transcripts. It is no longer than `room`, nor than LONGEST."""
    files = "\n".join(f"- {path}" for path, _ in session.rows[agent].edits)
    return f"Files edited:\n{files}"[: min(room, LONGEST)]
