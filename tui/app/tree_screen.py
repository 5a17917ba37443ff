"""The main screen: what its keys and clicks do, and its footer."""

from tokwatch.core.errors import UserError
from tokwatch.core.guard.requests import mark_as_seen
from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.tui.app.host import Act, Host
from tokwatch.tui.app.keys import Keys, bindings, end_agent_keys, key_hints
from tokwatch.tui.app.view import BaseScreen
from tokwatch.tui.text.kit.spans import Line
from tokwatch.tui.text.monitor import header
from tokwatch.tui.text.monitor.alerts import alarming_rows, offered_keys
from tokwatch.tui.text.monitor.main_page import MainPage
from tokwatch.tui.text.monitor.outline import SORTS, TreeOptions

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
        self.page = MainPage(host.settings, by_task)

    @property
    def selection(self) -> tuple[SessionView, Row | None] | None:
        return self.page.selection(self.host.snapshot)

    def lines(self, width: int, height: int) -> list[Line]:
        page = self.page
        page.options = page.options._replace(filter=self.filter)
        body = page.lines(self.host.snapshot, width, height)
        if not page.entries:
            return [*body, key_hints(_ALWAYS, width)]
        self.room = page.room
        position = [(f"{page.cursor + 1}/{len(page.entries)}", "dim")] if len(page.entries) > page.room else []
        return [*body, self.footer(position, width)]

    def move(self, lines: int) -> None:
        if self.page.entries:
            self.page.select(min(max(self.page.cursor + lines, 0), len(self.page.entries) - 1))

    def clicked(self, x: int, y: int) -> None:
        page = self.page
        index = page.top + y - len(page.above)
        if 0 <= y - len(page.above) < page.room and index < len(page.entries):
            if index == page.cursor and page.chosen:
                self.action_open()
            page.select(index)

    def keys_line(self, width: int) -> Line:
        session, row = self.selection or (None, None)
        opening = Keys.FEED if row else Keys.OPEN
        if not (session and row and (ending := end_agent_keys(row, session))):
            return key_hints([opening, Keys.PROFILE, Keys.TIMELINE, *_ALWAYS], width)
        if not self.page.chosen:  # they act on the agent whose alert offers them, and that line may name them
            ending = [key for key in ending if not any(key.hint[0] in line for line in self.page.above)]
        return key_hints([*ending, opening, *[Keys.QUIT] * (width > _NARROW), Keys.HELP], width, kept=1)

    def _set_options(self, options: TreeOptions) -> None:
        self.page.options = options
        self.draw()

    def action_open(self, with_info: bool = False) -> None:
        if selection := self.selection:
            session, row = selection
            entry, options = self.page.entries[self.page.cursor], self.page.options
            if row:
                self._dismiss_past_alert(session, row)
                self.host.open_feed(session.id, row.id, with_info)
            elif entry.kind == "finished":
                self.page.chosen = (session.id, entry.members[-1])
                self._set_options(options._replace(show_finished=True))
            else:
                self._set_options(options._replace(closed=options.closed ^ {entry.key}))

    def action_close_branch(self) -> None:
        entries, cursor, options = self.page.entries, self.page.cursor, self.page.options
        if not entries:
            return
        entry = entries[cursor]
        if entry.has_children and entry.key not in options.closed:
            self.page.select(cursor)
            self._set_options(options._replace(closed=options.closed | {entry.key}))
        elif entry.lasts:
            self.page.select(next(i for i in range(cursor, -1, -1) if len(entries[i].lasts) < len(entry.lasts)))
            self.draw()

    def action_open_branch(self) -> None:
        entries, cursor, options = self.page.entries, self.page.cursor, self.page.options
        if entries and entries[cursor].kind == "finished":
            self.action_open()
        elif entries:
            self._set_options(options._replace(closed=options.closed - {entries[cursor].key}))

    def action_toggle_finished(self) -> None:
        self._set_options(self.page.options._replace(show_finished=not self.page.options.show_finished))

    def action_next_sort(self) -> None:
        sorts, options = list(SORTS), self.page.options
        self._set_options(options._replace(sort=sorts[(sorts.index(options.sort) + 1) % len(sorts)]))

    def action_toggle_tasks(self) -> None:
        self._set_options(self.page.options._replace(by_task=not self.page.options.by_task))

    def action_next_alert(self) -> None:
        urgent = [(session.id, row.id) for session, row in alarming_rows(self.host.snapshot.sessions)]
        if urgent and self.page.entries:
            current = self.page.entries[self.page.cursor].key
            self.page.reveal(urgent[(urgent.index(current) + 1) % len(urgent) if current in urgent else 0])
            self.filter = ""
            self.draw()

    def action_reset(self) -> None:
        self.page.chosen = None
        self._set_options(self.page.options._replace(show_finished=False))

    def action_advice(self) -> None:
        if selection := self.selection:
            self.host.open_advice(selection[0].id)

    def action_dismiss_lines(self) -> None:
        """Dismisses the alerts whose trouble is over. If there are none, it hides or restores the advice line."""
        dismissed = [self._dismiss_past_alert(*pair) for pair in alarming_rows(self.host.snapshot.sessions)]
        if not any(dismissed):
            self.page.toggle_advice(self.host.snapshot)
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
        alarming = [] if self.page.chosen else alarming_rows(snapshot.sessions)
        offered = ((session, row) for session, row in alarming if act in offered_keys(row, session, snapshot).values())
        if selection := next(offered, self.selection):
            session, row = selection
            self.host.confirm_ending(act, session.id, row.id if row else CONTROLLER)

    def action_hand_over(self) -> None:
        """Hands over the selected session or, until the user picks a row, the session that the advice is about."""
        if selection := self.selection:
            advised = None if self.page.chosen else header.advised_session(self.host.snapshot)
            self.host.hand_over(advised or selection[0], CONTROLLER)
