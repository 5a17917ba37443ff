"""What stands around the tree on the first screen, and how the height is shared."""

from tokwatch.core.model.snapshot import Row, SessionView, Snapshot
from tokwatch.core.words import clean
from tokwatch.tui.app.keys import Keys, ending_keys, key_hints
from tokwatch.tui.text.kit.spans import BLANK, Line, fit, spread, wrap
from tokwatch.tui.text.monitor import header

_SMALLEST_PANE, _LARGEST_SHARE = 4, 14  # lines under the tree
_SMALLEST_TREE = 5
_ROOM_FOR_QUIT = 41  # columns, beside the keys for a running subagent


def news_lines(snapshot: Snapshot, width: int, height: int, with_advice: bool) -> list[Line]:
    """Alerts, advice and a gap. The first two alerts take the place of the all-clear and the gap, so no row moves."""
    usual = 1 if height < 16 else 2
    alarming = len(header.alarming_rows(snapshot.sessions))
    alerts = header.alert_lines(snapshot, width, max(usual, min(alarming, height // 6)))
    if not alerts and any(session.live for session in snapshot.sessions):
        alerts = [[(fit("· No alerts so far" if snapshot.unread_files else "· No alerts", width), "dim")]]
    advice = header.advice_line(snapshot, width) if with_advice else None
    return [*alerts, *([advice] if advice else []), *([BLANK] if len(alerts) < usual else [])]


def tree_room(snapshot: Snapshot, room: int) -> int:
    """The most lines that the tree may take. The pane below shrinks for agents at work, but not for finished ones."""
    at_work = sum(len(session.active) + len(session.just_failed) + 1 for session in snapshot.sessions)
    pane = max(min((room + 1) // 2, _LARGEST_SHARE, room - at_work), _SMALLEST_PANE)
    return room - pane if room - pane >= _SMALLEST_TREE else room


def note_lines(snapshot: Snapshot, width: int) -> list[Line]:
    notes: list[Line] = []
    if flaws := header.flaws(snapshot):
        more = f" (+{len(flaws) - 2})" if len(flaws) > 2 else ""
        notes.append([(fit(" · ".join(flaws[:2]), width - len(more)) + more, "warning")])
    if snapshot.newcomer:
        notes.append(spread([(f"New session in {snapshot.newcomer.project}", "accent")], Keys.NEWCOMER.hint, width))
    return notes


def footer_keys(session: SessionView | None, row: Row | None, width: int) -> list[Keys]:
    """Those that act on the selected row come first. The help has the rest."""
    opening = Keys.DETAIL if row else Keys.OPEN
    ending = ending_keys(row, session) if session and row else []
    if not ending:
        return [opening, Keys.PROFILE, Keys.ADVICE, Keys.TIMELINE, Keys.SESSIONS, Keys.REPORT, Keys.QUIT, Keys.HELP]
    if width < _ROOM_FOR_QUIT:
        return [*ending, opening, Keys.HELP]
    return [*ending, opening, Keys.PROFILE, Keys.TIMELINE, Keys.QUIT, Keys.HELP]


def no_session_lines(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    what = "No session is live" if snapshot.every_live else f"No {snapshot.looked_for} session yet"
    tip = f"Start {snapshot.looked_for} and it will show up here. To see what that looks like, run: tokwatch demo"
    lines = [
        *wrap(what, width, "bold"),
        BLANK,
        *wrap(f"Looked in {clean(snapshot.looked_in, 1000)}", width, "dim"),
        *(line for flaw in header.flaws(snapshot) for line in wrap(flaw, width, "warning")),
        BLANK,
        *wrap(tip, width),
    ]
    return [*padded(lines, height - 1), key_hints((Keys.SESSIONS, Keys.REPORT, Keys.QUIT, Keys.HELP), width)]


def padded(lines: list[Line], height: int) -> list[Line]:
    return lines[:height] + [BLANK] * (height - len(lines))
