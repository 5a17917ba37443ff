"""The first screen: totals, alerts, advice, the tree and the tail."""

from typing import ClassVar

from textual import events
from textual.binding import BindingType

from tokwatch.core.model.snapshot import Row, SessionView, Snapshot
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import clean, plural
from tokwatch.tui.app.filter_box import FilterBox
from tokwatch.tui.app.host import Act, Host
from tokwatch.tui.app.keys import Keys, bindings, key_hints
from tokwatch.tui.app.tree_layout import footer_keys, news_lines, no_session_lines, note_lines, padded, tree_room
from tokwatch.tui.app.view import View
from tokwatch.tui.text.kit.spans import Line, fit, line_width, spread
from tokwatch.tui.text.monitor import header
from tokwatch.tui.text.monitor.limits import without_reset
from tokwatch.tui.text.monitor.outline import SORTS, Entry, Key, Options, outline, worth_watching
from tokwatch.tui.text.monitor.pane import agent_pane, group_pane
from tokwatch.tui.text.monitor.table import Table


class TreeScreen(View):
    BINDINGS: ClassVar[list[BindingType]] = bindings(
        Keys.DETAIL,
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
        Keys.INFO,
        Keys.PROFILE,
        Keys.TIMELINE,
    )

    def __init__(self, host: Host, by_task: bool) -> None:
        super().__init__(host)
        self.options = Options(by_task=by_task)
        self.entries: list[Entry] = []
        self.cursor = 0
        self._chosen: Key | None = None  # by the user
        self._watched: Key | None = None  # the cursor's own choice, until the user has made one
        self._dismissed: tuple[tuple[str, str, bool], ...] = ()
        self._table = Table(80)
        self._laid_out_for: object = None
        self._positions: dict[Key, int] = {}
        self._tree_top = 0
        self._filter = FilterBox("name, model, type or state")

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
            return no_session_lines(snapshot, width, height)
        if width != self._table.width:
            self._table = Table(width)
        self._table.fit_names(snapshot)
        above, notes = self._header(snapshot, width, height), note_lines(snapshot, width)
        room = max(height - len(above) - len(notes) - 1, 1)
        self._tree_top = len(above)
        self._lay_out(snapshot, tree_room(snapshot, room))
        rows = [
            self._table.line(entry, snapshot, index == self.cursor)
            for index, entry in enumerate(self.entries[self.top : self.top + self.room], self.top)
        ]
        if self.options.filter and len(self.entries) == len(snapshot.sessions) < room:
            rows.append([(fit("  no agent matches", width), "dim")])
        body = padded(rows + self._pane(width, room - len(rows)), room)
        return [*above, *body, *notes, self._footer(width)]

    def move(self, lines: int) -> None:
        if self.entries:
            self._select(min(max(self.cursor + lines, 0), len(self.entries) - 1))

    def clicked(self, x: int, y: int) -> None:
        index = self.top + y - self._tree_top
        if 0 <= y - self._tree_top < self.room and index < len(self.entries):
            if index == self.cursor and self._chosen:
                self.action_open()
            self._select(index)

    def _select(self, index: int) -> None:
        self.cursor, self._chosen = index, self.entries[index].key

    def _header(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        if self._dismissed != _verdicts(snapshot):
            self._dismissed = ()
        states = []
        if self.options.filter:
            states.append(f"/{self.options.filter}")
        if self.options.sort != "newest":
            states.append(f"by {self.options.sort}")
        return [
            *header.title_lines(snapshot, width),
            *news_lines(snapshot, width, height, with_advice=not self._dismissed),
            self._table.titles(clean(" ".join(states))),
        ]

    def _footer(self, width: int) -> Line:
        if self._filter.is_typing:
            return self._filter.line(width)
        state: list[tuple[str, str]] = []
        if len(self.entries) > self.room:
            state.append((f"{self.cursor + 1}/{len(self.entries)}", "dim"))
        if self.host.paused:
            state += [(" ", ""), (" PAUSED ", "warning reverse")]
        room = width - line_width(state) - 2 if state else width
        session, row = self.selection or (None, None)
        return spread(key_hints(footer_keys(session, row, room), room), state, width)

    def _pane(self, width: int, height: int) -> list[Line]:
        if height < 2 or not self.selection:
            return []
        session, row = self.selection
        if row:
            return agent_pane(without_reset(row, session), width, height, self.host.turn_limits)
        entry = self.entries[self.cursor]
        name = entry.name if entry.kind == "task" else plural(len(entry.members), "finished agent")
        return group_pane(name, [session.rows[agent] for agent in entry.members], width, height)

    def _lay_out(self, snapshot: Snapshot, room: int) -> None:
        """Places the cursor. The outline is made again only when the rows or their order may have changed."""
        sessions = snapshot.sessions
        by_figures = self.options.sort != "newest" or bool(self.options.filter)
        basis = ([session.layout for session in sessions], self.options, room, snapshot if by_figures else None)
        if basis != self._laid_out_for:
            self.entries = outline(sessions, self.options, room, self._chosen or self._watched)
            self._positions = {entry.key: index for index, entry in enumerate(self.entries)}
            self._laid_out_for = basis
            self._table.forget_sums()
        self.room = min(room, len(self.entries))
        if self._chosen:
            self.cursor = self._positions.get(self._chosen, min(self.cursor, len(self.entries) - 1))
        else:
            self._watched = worth_watching(sessions, self._positions, self._watched)
            self.cursor = self._positions[self._watched] if self._watched else 0
            self.top = 0
        self.scroll_to_show(self.cursor, len(self.entries))

    def _change(self, options: Options) -> None:
        self.options, self._filter.text = options, options.filter
        self.draw()

    def action_open(self) -> None:
        if selection := self.selection:
            session, row = selection
            entry = self.entries[self.cursor]
            if row:
                self.host.open_detail(session.id, row.id)
            elif entry.kind == "finished":
                self._chosen = (session.id, entry.members[-1])
                self._change(self.options._replace(show_finished=True))
            else:
                self._change(self.options._replace(closed=self.options.closed ^ {entry.key}))

    def action_close_branch(self) -> None:
        if not self.entries:
            return
        entry = self.entries[self.cursor]
        if entry.has_children and entry.key not in self.options.closed:
            self._select(self.cursor)
            self._change(self.options._replace(closed=self.options.closed | {entry.key}))
        elif entry.lasts:
            self._select(next(i for i in range(self.cursor, -1, -1) if len(self.entries[i].lasts) < len(entry.lasts)))
            self.draw()

    def action_open_branch(self) -> None:
        if self.entries and self.entries[self.cursor].kind == "finished":
            self.action_open()
        elif self.entries:
            self._change(self.options._replace(closed=self.options.closed - {self.entries[self.cursor].key}))

    def action_toggle_finished(self) -> None:
        self._change(self.options._replace(show_finished=not self.options.show_finished))

    def action_next_sort(self) -> None:
        sorts = list(SORTS)
        self._change(self.options._replace(sort=sorts[(sorts.index(self.options.sort) + 1) % len(sorts)]))

    def action_toggle_tasks(self) -> None:
        self._change(self.options._replace(by_task=not self.options.by_task))

    def action_next_alert(self) -> None:
        urgent = [(session.id, row.id) for session, row in header.alarming_rows(self.host.snapshot.sessions)]
        if urgent and self.entries:
            current = self.entries[self.cursor].key
            self._chosen = urgent[(urgent.index(current) + 1) % len(urgent) if current in urgent else 0]
            self._laid_out_for = None  # the agent may have been folded
            self._change(self.options._replace(closed=frozenset(), filter=""))

    def on_key(self, event: events.Key) -> None:
        if self._filter.take_key(event):
            self._change(self.options._replace(filter=self._filter.text))

    def on_paste(self, event: events.Paste) -> None:
        if self._filter.take_paste(event):
            self._change(self.options._replace(filter=self._filter.text))

    def action_reset(self) -> None:
        if not self.options.filter:
            self._chosen = None
        self._change(self.options._replace(filter="", show_finished=False))

    def action_advice(self) -> None:
        if selection := self.selection:
            self.host.open_advice(selection[0].id)

    def action_timeline(self) -> None:
        if selection := self.selection:
            self.host.open_timeline(selection[0].id)

    def action_dismiss_advice(self) -> None:
        self._dismissed = () if self._dismissed else _verdicts(self.host.snapshot)
        self.draw()

    def action_info(self) -> None:
        session, row = self.selection or (None, None)
        if session and row:
            self.host.open_info(session.id, row.id)

    def action_profile(self) -> None:
        if selection := self.selection:
            session, row = selection
            agent = row.id if row else CONTROLLER
            self.host.open_profile(session, agent, whole_session=agent == CONTROLLER)

    def action_wrap_up(self) -> None:
        self._offer("wrap up")

    def action_stop_agent(self) -> None:
        self._offer("stop")

    def _offer(self, act: Act) -> None:
        """Until the user picks a row, a key that an alert's line names acts on that line's agent."""
        alarming = [] if self._chosen else header.alarming_rows(self.host.snapshot.sessions)
        offered = ((session, row) for session, row in alarming if act in header.keys_that_act(row, session).values())
        if selection := next(offered, self.selection):
            session, row = selection
            self.host.offer(act, session.id, row.id if row else CONTROLLER)

    def action_hand_over(self) -> None:
        """Until the user picks a row, this hands over the session that the advice is about."""
        if selection := self.selection:
            advised = None if self._chosen else header.advised_session(self.host.snapshot)
            self.host.hand_over(advised or selection[0], CONTROLLER)


def _verdicts(snapshot: Snapshot) -> tuple[tuple[str, str, bool], ...]:
    """Dismissed advice comes back when this changes. A restart that is due stays due while work starts and stops."""
    return tuple(
        (session.id, session.advice.verdict.replace("wait", "restart"), session.is_armed)
        for session in snapshot.sessions
    )
