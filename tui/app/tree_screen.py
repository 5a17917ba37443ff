"""The first screen: totals, alerts, advice and the tree."""

from operator import is_
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.binding import Binding, BindingType

from tokwatch.core.guard.requests import progress_by_agent
from tokwatch.core.judge.snapshot import Row, SessionView
from tokwatch.core.live.monitor import Snapshot
from tokwatch.core.tree.ledger import CONTROLLER
from tokwatch.core.words import clean
from tokwatch.tui.app.view import View, key_hints
from tokwatch.tui.text import header
from tokwatch.tui.text.detail import preview
from tokwatch.tui.text.outline import SORTS, Entry, Key, Options, outline
from tokwatch.tui.text.spans import BLANK, Line, clip, fit, line_width, spread, wrap
from tokwatch.tui.text.table import Table

if TYPE_CHECKING:
    from tokwatch.tui.app.app import TokwatchApp

_HINTS = (
    ("⏎", "detail"),
    ("a", "advice"),
    ("w", "wrap up"),
    ("l", "sessions"),
    ("r", "report"),
    ("/", "filter"),
    ("s", "sort"),
    ("t", "by task"),
    ("q", "quit"),
    ("?", "help"),
)
_ALWAYS_PREVIEW_FROM = 30  # lines. In a lower pane the preview takes only room that the tree does not need.


class TreeScreen(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open"),
        Binding("left", "close_branch"),
        Binding("right", "open_branch"),
        Binding("f", "toggle_finished"),
        Binding("s", "next_sort"),
        Binding("t", "toggle_tasks"),
        Binding("escape", "reset"),
        Binding("exclamation_mark,tab", "next_alert"),
        Binding("a", "advice"),
        Binding("d", "dismiss_advice"),
        Binding("w", "wrap_up"),
    ]

    def __init__(self, tokwatch: "TokwatchApp", by_task: bool) -> None:
        super().__init__(tokwatch)
        self.options = Options(by_task=by_task)
        self.entries: list[Entry] = []
        self.cursor = 0
        self._chosen: Key | None = None  # until the user moves it, the cursor goes to the most urgent agent
        self._dismissed: tuple[tuple[str, str], ...] = ()
        self._table = Table(80)
        self._laid_out_for: object = None
        self._orders: list[tuple[str, ...]] = []
        self._positions: dict[Key, int] = {}
        self._tree_top = 0
        self._typing = False

    @property
    def selection(self) -> tuple[SessionView, Row | None] | None:
        if not self.entries:
            return None
        session_id, agent = self.entries[self.cursor].key
        session = self.tokwatch.session(session_id)
        return (session, session.rows.get(agent)) if session else None

    def lines(self, width: int, height: int) -> list[Line]:
        snapshot = self.tokwatch.snapshot
        if not snapshot.sessions:
            self.entries = []
            waiting = _waiting_lines(snapshot, width)[: height - 1]
            return [*waiting, *[BLANK] * (height - 1 - len(waiting)), key_hints(_HINTS[3:5] + _HINTS[-2:], width)]
        if width != self._table.width:
            self._table = Table(width)
        above, notes = self._header(snapshot, width, height), self._notes(snapshot, width)
        room = max(height - len(above) - len(notes) - 1, 1)
        preview_height = _preview_height(snapshot, height, room)
        self.room, self._tree_top = room - preview_height, len(above)
        self._lay_out(snapshot)
        requests = progress_by_agent()
        rows = [
            self._table.line(entry, snapshot, index == self.cursor, requests.get(entry.key[1], ""))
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
        spacing = alert_room + 1 + (height >= 28) - len(news)
        options = self.options
        states = [f"/{options.filter}"] * bool(options.filter) + [f"by {options.sort}"] * (options.sort != "newest")
        return [
            *header.title_lines(snapshot, width),
            *news,
            *[BLANK] * spacing,
            self._table.titles(clean(" ".join(states))),
        ]

    def _notes(self, snapshot: Snapshot, width: int) -> list[Line]:
        notes: list[Line] = []
        if flaws := header.flaws(snapshot):
            more = f" (+{len(flaws) - 2})" * (len(flaws) > 2)
            notes.append([(fit(" · ".join(flaws[:2]), width - len(more)) + more, "warning")])
        if snapshot.newcomer:
            notes.append(
                spread(
                    [(f"New session in {snapshot.newcomer.project}", "accent")], [("n", "bold"), (" go", "dim")], width
                )
            )
        return notes

    def _footer(self, width: int) -> Line:
        if self._typing:
            hint = "" if self.options.filter else "name, model, type or state"
            return clip([("/" + self.options.filter, "bold"), ("▏", "accent"), (hint, "dim")], width)
        state: list[tuple[str, str]] = []
        if len(self.entries) > self.room:
            state.append((f"{self.cursor + 1}/{len(self.entries)}", "dim"))
        if self.tokwatch.paused:
            state += [(" ", ""), (" PAUSED ", "warning reverse")]
        return spread(key_hints(_HINTS, width - line_width(state) - 2 * bool(state)), state, width)

    def _preview(self, width: int, height: int) -> list[Line]:
        _, row = self.selection or (None, None)
        return preview(row, width, height, self.tokwatch.turn_limits) if row and height else [BLANK] * height

    def _lay_out(self, snapshot: Snapshot) -> None:
        """While only the running agents' figures change, the outline stands."""
        sessions = snapshot.sessions
        orders = [session.order for session in sessions]
        same_shape = len(orders) == len(self._orders) and all(map(is_, orders, self._orders))
        by_figures = self.options.sort != "newest" or bool(self.options.filter)
        basis = (self.options, self.room, snapshot if by_figures else None)
        if not same_shape or basis != self._laid_out_for:
            self.entries = outline(sessions, self.options, self.room, self._chosen)
            self._positions = {entry.key: index for index, entry in enumerate(self.entries)}
            self._orders, self._laid_out_for = orders, basis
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
                self.tokwatch.open_detail(session.id, row.id)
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
        urgent = [(session.id, row.id) for session, row in header.alarming_rows(self.tokwatch.snapshot.sessions)]
        if urgent and self.entries:
            current = self.entries[self.cursor].key
            self._chosen = urgent[(urgent.index(current) + 1) % len(urgent) if current in urgent else 0]
            self._change(self.options._replace(closed=frozenset(), filter=""))

    def on_key(self, event: events.Key) -> None:
        """Not bindings and an Input: those take effect later, and would lose keys that arrive with the slash."""
        typed = self.options.filter
        if not self._typing:
            if event.key != "slash":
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
            self.tokwatch.open_advice(selection[0].id)

    def action_dismiss_advice(self) -> None:
        self._dismissed = () if self._dismissed else _verdicts(self.tokwatch.snapshot)
        self.draw()

    def action_wrap_up(self) -> None:
        if selection := self.selection:
            self.tokwatch.offer_wrap_up(selection[0].id, selection[1].id if selection[1] else CONTROLLER)


def _verdicts(snapshot: Snapshot) -> tuple[tuple[str, str], ...]:
    """Dismissed advice comes back when this changes. A restart that is due stays due while work starts and stops."""
    return tuple((session.id, session.advice.verdict.replace("wait", "restart")) for session in snapshot.sessions)


def _preview_height(snapshot: Snapshot, height: int, room: int) -> int:
    wanted = 9 if height < 40 else 13
    everyone = sum(len(session.order) for session in snapshot.sessions)
    at_work = sum(len(session.active) + 3 for session in snapshot.sessions)
    return wanted if room - wanted >= (min(at_work, everyone) if height >= _ALWAYS_PREVIEW_FROM else everyone) else 0


def _waiting_lines(snapshot: Snapshot, width: int) -> list[Line]:
    what = "No session is live" if snapshot.every_live else "No Claude Code session yet"
    return [
        *wrap(what, width, "bold"),
        BLANK,
        *wrap(f"Looked in {clean(snapshot.looked_in, 1000)}", width, "dim"),
        *(line for flaw in header.flaws(snapshot) for line in wrap(flaw, width, "warning")),
        BLANK,
        *wrap("Start Claude Code and it will show up here. To see what that looks like, run: tokwatch demo", width),
    ]
