"""The first screen: totals, alerts, advice and the tree."""

from typing import ClassVar

from textual import events
from textual.binding import BindingType

from tokwatch.core.model.snapshot import Row, SessionView, Snapshot
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import clean
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import Keys, bindings, key_hints
from tokwatch.tui.app.view import View
from tokwatch.tui.text import header
from tokwatch.tui.text.detail import preview
from tokwatch.tui.text.outline import SORTS, Entry, Key, Options, outline
from tokwatch.tui.text.spans import BLANK, Line, clip, fit, line_width, spread, wrap
from tokwatch.tui.text.table import Table

_HINTS = (
    Keys.DETAIL,
    Keys.ADVICE,
    Keys.WRAP_UP,
    Keys.SESSIONS,
    Keys.REPORT,
    Keys.FILTER,
    Keys.SORT,
    Keys.BY_TASK,
    Keys.QUIT,
    Keys.HELP,
)
_WAITING_HINTS = (Keys.SESSIONS, Keys.REPORT, Keys.QUIT, Keys.HELP)
_ALWAYS_PREVIEW_FROM = 30  # lines. In a lower pane the preview takes only room that the tree does not need.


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
    )

    def __init__(self, host: Host, by_task: bool) -> None:
        super().__init__(host)
        self.options = Options(by_task=by_task)
        self.entries: list[Entry] = []
        self.cursor = 0
        self._chosen: Key | None = None  # until the user moves it, the cursor goes to the most urgent agent
        self._dismissed: tuple[tuple[str, str], ...] = ()
        self._table = Table(80)
        self._laid_out_for: object = None
        self._positions: dict[Key, int] = {}
        self._tree_top = 0
        self._typing = False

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
            waiting = _waiting_lines(snapshot, width)[: height - 1]
            return [*waiting, *[BLANK] * (height - 1 - len(waiting)), key_hints(_WAITING_HINTS, width)]
        if width != self._table.width:
            self._table = Table(width)
        above, notes = self._header(snapshot, width, height), self._notes(snapshot, width)
        room = max(height - len(above) - len(notes) - 1, 1)
        preview_height = _preview_height(snapshot, height, room)
        self.room, self._tree_top = room - preview_height, len(above)
        self._lay_out(snapshot)
        rows = [
            self._table.line(entry, snapshot, index == self.cursor)
            for index, entry in enumerate(self.entries[self.top : self.top + self.room], self.top)
        ]
        if self.options.filter and len(self.entries) == len(snapshot.sessions) < self.room:
            rows.append([(fit("  no agent matches", width), "dim")])
        rows += [BLANK] * (self.room - len(rows))
        return [*above, *rows, *self._preview(width, preview_height), *notes, self._footer(width)]

    def move(self, lines: int) -> None:
        if self.entries:
            self._select(min(max(self.cursor + lines, 0), len(self.entries) - 1))

    def clicked(self, y: int) -> None:
        index = self.top + y - self._tree_top
        if 0 <= y - self._tree_top < self.room and index < len(self.entries):
            if index == self.cursor and self._chosen:
                self.action_open()
            self._select(index)

    def _select(self, index: int) -> None:
        self.cursor, self._chosen = index, self.entries[index].key

    def _header(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        """Of a fixed height, so that an alert does not push the tree down."""
        alert_room = 1 if height < 16 else 2 if height < 28 or width >= 120 else 3
        news = header.alert_lines(snapshot, width, alert_room)
        if self._dismissed != _verdicts(snapshot):
            self._dismissed = ()
            news.append(header.advice_line(snapshot, width))
        spacing = alert_room + (2 if height >= 28 else 1) - len(news)
        states = []
        if self.options.filter:
            states.append(f"/{self.options.filter}")
        if self.options.sort != "newest":
            states.append(f"by {self.options.sort}")
        return [
            *header.title_lines(snapshot, width),
            *news,
            *[BLANK] * spacing,
            self._table.titles(clean(" ".join(states))),
        ]

    def _notes(self, snapshot: Snapshot, width: int) -> list[Line]:
        notes: list[Line] = []
        if flaws := header.flaws(snapshot):
            more = f" (+{len(flaws) - 2})" if len(flaws) > 2 else ""
            notes.append([(fit(" · ".join(flaws[:2]), width - len(more)) + more, "warning")])
        if snapshot.newcomer:
            notes.append(spread([(f"New session in {snapshot.newcomer.project}", "accent")], Keys.NEWCOMER.hint, width))
        return notes

    def _footer(self, width: int) -> Line:
        if self._typing:
            hint = "" if self.options.filter else "name, model, type or state"
            return clip([("/" + self.options.filter, "bold"), ("▏", "accent"), (hint, "dim")], width)
        state: list[tuple[str, str]] = []
        if len(self.entries) > self.room:
            state.append((f"{self.cursor + 1}/{len(self.entries)}", "dim"))
        if self.host.paused:
            state += [(" ", ""), (" PAUSED ", "warning reverse")]
        room = width - line_width(state) - 2 if state else width
        return spread(key_hints(_HINTS, room), state, width)

    def _preview(self, width: int, height: int) -> list[Line]:
        _, row = self.selection or (None, None)
        return preview(row, width, height, self.host.turn_limits) if row and height else [BLANK] * height

    def _lay_out(self, snapshot: Snapshot) -> None:
        """While only the running agents' figures change, the outline stands."""
        sessions = snapshot.sessions
        by_figures = self.options.sort != "newest" or bool(self.options.filter)
        basis = ([session.layout for session in sessions], self.options, self.room, snapshot if by_figures else None)
        if basis != self._laid_out_for:
            self.entries = outline(sessions, self.options, self.room, self._chosen)
            self._positions = {entry.key: index for index, entry in enumerate(self.entries)}
            self._laid_out_for = basis
            self._table.forget_sums()
        if self._chosen:
            self.cursor = self._positions.get(self._chosen, min(self.cursor, len(self.entries) - 1))
        else:
            urgent = [(session.id, row.id) for session, row in header.alarming_rows(sessions)]
            self.cursor, self.top = self._positions.get(urgent[0], 0) if urgent else 0, 0
        self.scroll_to_show(self.cursor, len(self.entries))

    def _change(self, options: Options) -> None:
        self.options = options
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
            self._change(self.options._replace(closed=frozenset(), filter=""))

    def on_key(self, event: events.Key) -> None:
        """Not bindings and an Input: those take effect later, and would lose keys that arrive with the slash."""
        typed = self.options.filter
        if not self._typing:
            if not Keys.FILTER.matches(event.key):
                return
            self._typing = True
        elif event.key in ("enter", "escape"):
            self._typing, typed = False, typed if event.key == "enter" else ""
        elif event.key in ("backspace", "ctrl+u"):
            typed = typed[:-1] if event.key == "backspace" else ""
        elif event.is_printable and event.character:
            typed += event.character
        else:
            return
        event.stop()
        self._change(self.options._replace(filter=typed))

    def on_paste(self, event: events.Paste) -> None:
        if self._typing:
            self._change(self.options._replace(filter=self.options.filter + clean(event.text)))

    def action_reset(self) -> None:
        if not self.options.filter:
            self._chosen = None
        self._change(self.options._replace(filter="", show_finished=False))

    def action_advice(self) -> None:
        if selection := self.selection:
            self.host.open_advice(selection[0].id)

    def action_dismiss_advice(self) -> None:
        self._dismissed = () if self._dismissed else _verdicts(self.host.snapshot)
        self.draw()

    def action_wrap_up(self) -> None:
        if selection := self.selection:
            self.host.offer_wrap_up(selection[0].id, selection[1].id if selection[1] else CONTROLLER)


def _verdicts(snapshot: Snapshot) -> tuple[tuple[str, str], ...]:
    """Dismissed advice comes back when this changes. A restart that is due stays due while work starts and stops."""
    return tuple((session.id, session.advice.verdict.replace("wait", "restart")) for session in snapshot.sessions)


def _preview_height(snapshot: Snapshot, height: int, room: int) -> int:
    wanted = 9 if height < 40 else 13
    everyone = sum(len(session.order) for session in snapshot.sessions)
    at_work = sum(len(session.active) + 3 for session in snapshot.sessions)
    return wanted if room - wanted >= (min(at_work, everyone) if height >= _ALWAYS_PREVIEW_FROM else everyone) else 0


def _waiting_lines(snapshot: Snapshot, width: int) -> list[Line]:
    what = "No session is live" if snapshot.every_live else f"No {snapshot.looked_for} session yet"
    return [
        *wrap(what, width, "bold"),
        BLANK,
        *wrap(f"Looked in {clean(snapshot.looked_in, 1000)}", width, "dim"),
        *(line for flaw in header.flaws(snapshot) for line in wrap(flaw, width, "warning")),
        BLANK,
        *wrap(
            f"Start {snapshot.looked_for} and it will show up here. To see what that looks like, run: tokwatch demo",
            width,
        ),
    ]
