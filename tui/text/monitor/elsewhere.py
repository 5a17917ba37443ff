"""The line about what needs the user in other live sessions."""

from tokwatch.core.model.snapshot import Elsewhere, Snapshot
from tokwatch.tui.text.kit.spans import Line, first_fitting, fit, line_width, width_of
from tokwatch.tui.text.monitor.alerts import key_spans
from tokwatch.tui.text.monitor.table import LEVEL_STYLES, fit_name

_ROOM_FOR_BOTH_KEYS = 70
_SHORTEST_NAME = 7


def elsewhere_lines(snapshot: Snapshot, width: int) -> list[Line]:
    """One line about the most pressing of them, which counts the rest, or no line."""
    if not snapshot.elsewhere:
        return []
    first, *rest = snapshot.elsewhere
    return [elsewhere_line(first, width, f" +{len(rest)}" if rest else "")]


def elsewhere_line(other: Elsewhere, width: int, more: str = "") -> Line:
    row, alert = other.row, other.row.alerts[0]
    icon, style = ("? ", "accent bold") if alert.rule in ("waiting", "question") else ("▲ ", LEVEL_STYLES[row.urgency])
    keys = key_spans({"o": "go there", "n": "show"} if width >= _ROOM_FOR_BOTH_KEYS else {"o": "go"})
    room = width - len(icon) - len(more) - line_width(keys)
    lead = fit(other.project, max(room - len(alert.brief) - 2, room // 3)) + ": "
    room -= width_of(lead)
    is_cut_well = alert.rule in ("waiting", "question") and room > width_of(other.message) - len(alert.evidence) + 8
    name_room = room - len(alert.brief) - 2
    who = f"{fit_name(row.name, name_room)}: " if row.role != "controller" and name_room >= _SHORTEST_NAME else ""
    text = fit(other.message, room) if is_cut_well else first_fitting((other.message, who + alert.brief), room)
    return [(icon + lead + text + more, style), *keys]
