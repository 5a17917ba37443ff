"""The main screen above its footer: totals, alerts, advice, the agent tree, and the selected agent's latest calls."""

from tokwatch.core.model.snapshot import Row, SessionView, Snapshot
from tokwatch.core.settings import Settings
from tokwatch.core.words import clean, plural
from tokwatch.tui.text.kit.spans import BLANK, Line, fit, padded, scrolled_top, selection_bar, wrap
from tokwatch.tui.text.monitor import header
from tokwatch.tui.text.monitor.alerts import alarming_rows, alert_lines, other_session_alerts
from tokwatch.tui.text.monitor.limits import with_lockout_label
from tokwatch.tui.text.monitor.outline import Key, TreeEntry, TreeOptions, default_selection, outline
from tokwatch.tui.text.monitor.pane import agent_pane, group_pane
from tokwatch.tui.text.monitor.table import TreeTable

_SMALLEST_PANE, _LARGEST_SHARE = 4, 14  # lines under the tree
_SMALLEST_TREE = 5


class MainPage:
    """Lays the page out, and remembers the cursor and the scroll position from one frame to the next."""

    def __init__(self, settings: Settings, by_task: bool) -> None:
        self.options = TreeOptions(by_task=by_task)
        self.entries: list[TreeEntry] = []
        self.cursor = 0
        self.top = 0  # the first entry that is in view
        self.room = 1  # how many entries are in view
        self.chosen: Key | None = None  # by the user
        self.above: list[Line] = []  # the lines above the tree
        self._turn_limits = (settings.alerts.turns, settings.alerts.critical_turns)
        self._watched: Key | None = None  # the cursor's own choice, until the user has made one
        self._dismissed: tuple[tuple[str, str, bool], ...] = ()
        self._laid_out_for: object = None
        self._positions: dict[Key, int] = {}

    def lines(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        """The lines of a screen of this size, all but its last."""
        if not snapshot.sessions:
            self.entries = []
            return _no_session_lines(snapshot, width, height - 1)
        table = TreeTable(snapshot, width)
        self.above, notes = self._header(snapshot, table, width, height), _missing_data_lines(snapshot, width)
        room = max(height - len(self.above) - len(notes) - 1, 1)
        self._lay_out(snapshot, _max_tree_height(snapshot, room))
        rows = [table.line(entry) for entry in self.entries[self.top : self.top + self.room]]
        rows[self.cursor - self.top] = selection_bar(rows[self.cursor - self.top], width)
        if self.options.filter and len(self.entries) == len(snapshot.sessions) < room:
            rows.append([(fit("  no agent matches", width), "dim")])
        return [*self.above, *padded(rows + self._pane(snapshot, width, room - len(rows)), room), *notes]

    def selection(self, snapshot: Snapshot) -> tuple[SessionView, Row | None] | None:
        """The session and the agent under the cursor. A row that groups agents has no agent."""
        if not self.entries:
            return None
        session_id, agent = self.entries[self.cursor].key
        return next(((each, each.rows.get(agent)) for each in snapshot.sessions if each.id == session_id), None)

    def select(self, index: int) -> None:
        self.cursor, self.chosen = index, self.entries[index].key

    def reveal(self, key: Key) -> None:
        """Selects an agent, even one that is folded away or in a closed branch."""
        self.chosen, self._laid_out_for = key, None
        self.options = self.options._replace(closed=frozenset())

    def toggle_advice(self, snapshot: Snapshot) -> None:
        self._dismissed = () if self._dismissed else _advice_state(snapshot)

    def _header(self, snapshot: Snapshot, table: TreeTable, width: int, height: int) -> list[Line]:
        if self._dismissed != _advice_state(snapshot):
            self._dismissed = ()
        filtered = f"/{self.options.filter}" if self.options.filter else ""
        sorted_by = "" if self.options.sort == "newest" else f"by {self.options.sort}"
        return [
            *header.title_lines(snapshot, width),
            *_alert_and_advice_lines(snapshot, width, height, with_advice=not self._dismissed),
            table.titles(clean(f"{filtered} {sorted_by}")),
        ]

    def _pane(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        if height < 2 or not (selection := self.selection(snapshot)):
            return []
        session, row = selection
        if row:
            return agent_pane(with_lockout_label(row, session), width, height, self._turn_limits)
        entry = self.entries[self.cursor]
        name = entry.name if entry.kind == "task" else plural(len(entry.members), "ended agent")
        return group_pane(name, [session.rows[agent] for agent in entry.members], width, height)

    def _lay_out(self, snapshot: Snapshot, room: int) -> None:
        """Updates the tree's entries if their order may have changed, places the cursor, and scrolls to it."""
        sessions, options = snapshot.sessions, self.options
        by_figures = options.sort != "newest" or bool(options.filter)
        page_inputs = ([session.layout for session in sessions], options, room, snapshot if by_figures else None)
        if page_inputs != self._laid_out_for:
            self.entries = outline(sessions, options, room, self.chosen or self._watched)
            self._positions = {entry.key: index for index, entry in enumerate(self.entries)}
            self._laid_out_for = page_inputs
        self.room = min(room, len(self.entries))
        if self.chosen:
            self.cursor = self._positions.get(self.chosen, min(self.cursor, len(self.entries) - 1))
        else:
            self._watched = default_selection(sessions, self._positions, self._watched)
            self.cursor = self._positions[self._watched] if self._watched else 0
            self.top = 0
        self.top = scrolled_top(self.top, self.room, len(self.entries), self.cursor)


def _advice_state(snapshot: Snapshot) -> tuple[tuple[str, str, bool], ...]:
    """A key for all sessions' advice: dismissed advice shows again when it changes. "wait" counts as "restart"."""
    return tuple(
        (session.id, session.advice.verdict.replace("wait", "restart"), session.is_armed)
        for session in snapshot.sessions
    )


def _alert_and_advice_lines(snapshot: Snapshot, width: int, height: int, with_advice: bool) -> list[Line]:
    """The alert and advice lines, padded to a usual height so that the tree does not jump as alerts come and go."""
    usual = 2 if height < 16 else 3
    alarming = len(alarming_rows(snapshot.sessions))
    lines = alert_lines(snapshot, width, max(usual - 1 - bool(snapshot.elsewhere), min(alarming, height // 6), 1))
    lines = other_session_alerts(snapshot, width, max(usual - 1 - len(lines), 1)) + lines
    advice = header.advice_line(snapshot, width, is_under_an_alert=bool(lines)) if with_advice else BLANK
    if not lines and any(session.live for session in snapshot.sessions):
        knows_all = snapshot.has_read_elsewhere and not snapshot.unread_files
        lines = [[(fit("· Nothing needs you" if knows_all else "· No alerts so far", width), "dim")]]
    lines += [advice] if advice else []
    return padded(lines, max(len(lines), usual))


def _max_tree_height(snapshot: Snapshot, room: int) -> int:
    """The most lines that the tree may take. The pane below it shrinks to fit working agents, but not finished ones."""
    at_work = sum(len(session.active) + len(session.just_failed) + 1 for session in snapshot.sessions)
    pane = max(min((room + 1) // 2, _LARGEST_SHARE, room - at_work), _SMALLEST_PANE)
    return room - pane if room - pane >= _SMALLEST_TREE else room


def _missing_data_lines(snapshot: Snapshot, width: int) -> list[Line]:
    flaws = header.missing_data_notes(snapshot)
    more = f" (+{len(flaws) - 2})" if len(flaws) > 2 else ""
    return [[(fit(" · ".join(flaws[:2]), width - len(more)) + more, "warning")]] if flaws else []


def _no_session_lines(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    what = "No session is live" if snapshot.every_live else f"No {snapshot.looked_for} session yet"
    tip = f"Start {snapshot.looked_for} and it will show up here. To see what that looks like, run: tokwatch demo"
    lines = [
        *wrap(what, width, "bold"),
        BLANK,
        *wrap(f"Looked in {clean(snapshot.looked_in, 1000)}", width, "dim"),
        *(line for flaw in header.missing_data_notes(snapshot) for line in wrap(flaw, width, "warning")),
        BLANK,
        *wrap(tip, width),
    ]
    return padded(lines, height)
