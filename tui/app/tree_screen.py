"""The main screen: totals, alerts, advice, the agent tree, and the selected agent's latest calls."""

from tokwatch.core.errors import UserError
from tokwatch.core.guard.requests import mark_as_seen
from tokwatch.core.model.snapshot import Row, SessionView, Snapshot
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import clean, plural
from tokwatch.tui.app.host import Act, Host
from tokwatch.tui.app.keys import Keys, bindings, end_agent_keys, key_hints
from tokwatch.tui.app.view import BaseScreen
from tokwatch.tui.text.kit.spans import BLANK, Line, fit, padded, selection_bar, wrap
from tokwatch.tui.text.monitor import header
from tokwatch.tui.text.monitor.alerts import alarming_rows, alert_lines, offered_keys, other_session_alerts
from tokwatch.tui.text.monitor.limits import with_lockout_label
from tokwatch.tui.text.monitor.outline import SORTS, Key, TreeEntry, TreeOptions, default_selection, outline
from tokwatch.tui.text.monitor.pane import agent_pane, group_pane
from tokwatch.tui.text.monitor.table import TreeTable

_SMALLEST_PANE, _LARGEST_SHARE = 4, 14  # lines under the tree
_SMALLEST_TREE = 5
_NARROW = 40  # columns
_ALWAYS = Keys.SESSIONS, Keys.REPORT, Keys.QUIT, Keys.HELP


class TreeScreen(BaseScreen):
    BINDINGS = bindings(
        Keys.FEED,
        Keys.BRANCH,
        Keys.FINISHED,
        Keys.SORT,
        Keys.BY_TASK,
        Keys.RESET,
        Keys.NEXT_ALERT,
        Keys.ADVICE,
        Keys.DISMISS,
        Keys.WRAP_UP,
        Keys.STOP,
        Keys.HAND_OVER,
        Keys.OPEN_INFO,
        Keys.PROFILE,
    )
    filter_hint = "name, model, type or state"

    def __init__(self, host: Host, by_task: bool) -> None:
        super().__init__(host)
        self.options = TreeOptions(by_task=by_task)
        self.entries: list[TreeEntry] = []
        self.cursor = 0
        self._chosen: Key | None = None  # by the user
        self._watched: Key | None = None  # the cursor's own choice, until the user has made one
        self._dismissed: tuple[tuple[str, str, bool], ...] = ()
        self._laid_out_for: object = None
        self._positions: dict[Key, int] = {}
        self._above: list[Line] = []  # the lines above the tree

    @property
    def selection(self) -> tuple[SessionView, Row | None] | None:
        if not self.entries:
            return None
        session_id, agent = self.entries[self.cursor].key
        session = self.host.session(session_id)
        return (session, session.rows.get(agent)) if session else None

    def lines(self, width: int, height: int) -> list[Line]:
        snapshot = self.host.snapshot
        if not snapshot.sessions:
            self.entries = []
            return _no_session_lines(snapshot, width, height)
        table = TreeTable(snapshot, width)
        self._above, notes = self._header(snapshot, table, width, height), _missing_data_lines(snapshot, width)
        room = max(height - len(self._above) - len(notes) - 1, 1)
        self._lay_out(snapshot, _max_tree_height(snapshot, room))
        rows = [table.line(entry) for entry in self.entries[self.top : self.top + self.room]]
        rows[self.cursor - self.top] = selection_bar(rows[self.cursor - self.top], width)
        if self.filter and len(self.entries) == len(snapshot.sessions) < room:
            rows.append([(fit("  no agent matches", width), "dim")])
        body = padded(rows + self._pane(width, room - len(rows)), room)
        position = [(f"{self.cursor + 1}/{len(self.entries)}", "dim")] if len(self.entries) > self.room else []
        return [*self._above, *body, *notes, self.footer(position, width)]

    def move(self, lines: int) -> None:
        if self.entries:
            self._select(min(max(self.cursor + lines, 0), len(self.entries) - 1))

    def clicked(self, x: int, y: int) -> None:
        index = self.top + y - len(self._above)
        if 0 <= y - len(self._above) < self.room and index < len(self.entries):
            if index == self.cursor and self._chosen:
                self.action_open()
            self._select(index)

    def _select(self, index: int) -> None:
        self.cursor, self._chosen = index, self.entries[index].key

    def _header(self, snapshot: Snapshot, table: TreeTable, width: int, height: int) -> list[Line]:
        if self._dismissed != _advice_state(snapshot):
            self._dismissed = ()
        filtered = f"/{self.filter}" if self.filter else ""
        sorted_by = "" if self.options.sort == "newest" else f"by {self.options.sort}"
        return [
            *header.title_lines(snapshot, width),
            *_alert_and_advice_lines(snapshot, width, height, with_advice=not self._dismissed),
            table.titles(clean(f"{filtered} {sorted_by}")),
        ]

    def keys_line(self, width: int) -> Line:
        session, row = self.selection or (None, None)
        opening = Keys.FEED if row else Keys.OPEN
        if not (session and row and (ending := end_agent_keys(row, session))):
            return key_hints([opening, Keys.PROFILE, Keys.TIMELINE, *_ALWAYS], width)
        if not self._chosen:  # they act on the agent whose alert offers them, and that line may name them
            ending = [key for key in ending if not any(key.hint[0] in line for line in self._above)]
        return key_hints([*ending, opening, *[Keys.QUIT] * (width > _NARROW), Keys.HELP], width, kept=1)

    def _pane(self, width: int, height: int) -> list[Line]:
        if height < 2 or not self.selection:
            return []
        session, row = self.selection
        if row:
            return agent_pane(with_lockout_label(row, session), width, height, self.host.turn_limits)
        entry = self.entries[self.cursor]
        name = entry.name if entry.kind == "task" else plural(len(entry.members), "ended agent")
        return group_pane(name, [session.rows[agent] for agent in entry.members], width, height)

    def _lay_out(self, snapshot: Snapshot, room: int) -> None:
        """Updates the tree's entries if their order may have changed, places the cursor, and scrolls to it."""
        sessions, options = snapshot.sessions, self.options._replace(filter=self.filter)
        by_figures = self.options.sort != "newest" or bool(self.filter)
        page_inputs = ([session.layout for session in sessions], options, room, snapshot if by_figures else None)
        if page_inputs != self._laid_out_for:
            self.entries = outline(sessions, options, room, self._chosen or self._watched)
            self._positions = {entry.key: index for index, entry in enumerate(self.entries)}
            self._laid_out_for = page_inputs
        self.room = min(room, len(self.entries))
        if self._chosen:
            self.cursor = self._positions.get(self._chosen, min(self.cursor, len(self.entries) - 1))
        else:
            self._watched = default_selection(sessions, self._positions, self._watched)
            self.cursor = self._positions[self._watched] if self._watched else 0
            self.top = 0
        self.scroll_to_show(self.cursor, len(self.entries))

    def _set_options(self, options: TreeOptions) -> None:
        self.options = options
        self.draw()

    def action_open(self, with_info: bool = False) -> None:
        if selection := self.selection:
            session, row = selection
            entry = self.entries[self.cursor]
            if row:
                self._dismiss_past_alert(session, row)
                self.host.open_feed(session.id, row.id, with_info)
            elif entry.kind == "finished":
                self._chosen = (session.id, entry.members[-1])
                self._set_options(self.options._replace(show_finished=True))
            else:
                self._set_options(self.options._replace(closed=self.options.closed ^ {entry.key}))

    def action_close_branch(self) -> None:
        if not self.entries:
            return
        entry = self.entries[self.cursor]
        if entry.has_children and entry.key not in self.options.closed:
            self._select(self.cursor)
            self._set_options(self.options._replace(closed=self.options.closed | {entry.key}))
        elif entry.lasts:
            self._select(next(i for i in range(self.cursor, -1, -1) if len(self.entries[i].lasts) < len(entry.lasts)))
            self.draw()

    def action_open_branch(self) -> None:
        if self.entries and self.entries[self.cursor].kind == "finished":
            self.action_open()
        elif self.entries:
            self._set_options(self.options._replace(closed=self.options.closed - {self.entries[self.cursor].key}))

    def action_toggle_finished(self) -> None:
        self._set_options(self.options._replace(show_finished=not self.options.show_finished))

    def action_next_sort(self) -> None:
        sorts = list(SORTS)
        self._set_options(self.options._replace(sort=sorts[(sorts.index(self.options.sort) + 1) % len(sorts)]))

    def action_toggle_tasks(self) -> None:
        self._set_options(self.options._replace(by_task=not self.options.by_task))

    def action_next_alert(self) -> None:
        urgent = [(session.id, row.id) for session, row in alarming_rows(self.host.snapshot.sessions)]
        if urgent and self.entries:
            current = self.entries[self.cursor].key
            self._chosen = urgent[(urgent.index(current) + 1) % len(urgent) if current in urgent else 0]
            self._laid_out_for, self.filter = None, ""  # the agent may have been folded, or filtered out
            self._set_options(self.options._replace(closed=frozenset()))

    def action_reset(self) -> None:
        self._chosen = None
        self._set_options(self.options._replace(show_finished=False))

    def action_advice(self) -> None:
        if selection := self.selection:
            self.host.open_advice(selection[0].id)

    def action_dismiss_lines(self) -> None:
        """Dismisses the alerts whose trouble is over. If there are none, it hides or restores the advice line."""
        dismissed = [self._dismiss_past_alert(*pair) for pair in alarming_rows(self.host.snapshot.sessions)]
        if not any(dismissed):
            self._dismissed = () if self._dismissed else _advice_state(self.host.snapshot)
        self.draw()

    def _dismiss_past_alert(self, session: SessionView, row: Row) -> bool:
        """Dismisses the agent's alert if its trouble is over, and returns whether there was such an alert."""
        is_news = row.is_past and any(each.id == row.id for each in session.alarming)
        try:
            if is_news:
                mark_as_seen(session, row)
        except UserError as error:
            self.host.tell(str(error), "error")
        return is_news

    def action_profile(self) -> None:
        if selection := self.selection:
            session, row = selection
            agent = row.id if row else CONTROLLER
            self.host.open_profile(session, agent, whole_session=agent == CONTROLLER)

    def action_end_agent(self, act: Act) -> None:
        """Asks to stop or wrap up the selected agent. If the user has picked none, an alerting agent comes first."""
        snapshot = self.host.snapshot
        alarming = [] if self._chosen else alarming_rows(snapshot.sessions)
        offered = ((session, row) for session, row in alarming if act in offered_keys(row, session, snapshot).values())
        if selection := next(offered, self.selection):
            session, row = selection
            self.host.confirm_ending(act, session.id, row.id if row else CONTROLLER)

    def action_hand_over(self) -> None:
        """Hands over the selected session or, until the user picks a row, the session that the advice is about."""
        if selection := self.selection:
            advised = None if self._chosen else header.advised_session(self.host.snapshot)
            self.host.hand_over(advised or selection[0], CONTROLLER)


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
    return [*padded(lines, height - 1), key_hints(_ALWAYS, width)]
