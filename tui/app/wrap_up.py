"""Asking one agent to wrap up, after a confirmation that names it."""

from typing import ClassVar

from textual.binding import BindingType

from tokwatch.core.errors import UserError
from tokwatch.core.guard.requests import ask_to_wrap_up, guard_obstacle
from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.core.sources.known import Sources
from tokwatch.core.words import amount, clean
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import Keys, bindings, key_hints
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.spans import BLANK, wrap


class WrapUpScreen(Pager):
    BINDINGS: ClassVar[list[BindingType]] = bindings(Keys.ASK, Keys.LEAVE)

    def __init__(self, host: Host, session: SessionView, row: Row) -> None:
        super().__init__(host)
        self._row, self._session = row, session
        self._obstacle: str | None = None
        self._is_checked = self._can_ask = self._is_confirmed = False
        self._guard = self.new_job()

    def on_mount(self) -> None:
        self._guard.start(self._check, self._show_check)

    def basis(self) -> object:
        return self._is_checked

    def page(self, width: int) -> Page:
        row = self._row
        if not self._is_checked:
            return Page(wrap("Checking the guard…", width, "dim"))
        if self._can_ask:
            title = f"Ask {row.name} to wrap up?"
            texts = [
                f"It is at turn {len(row.turns)} and has used {amount(row.totals.tokens)} tokens. With its next tool "
                "call it is told to save its work and report. A model may ignore that."
            ]
        elif row.role == "teammate":
            title, texts = f"{row.name} is a teammate", ["The guard leaves teammates alone. Message it in Claude Code."]
        else:
            title = f"Asking {row.name} to wrap up needs the guard"
            texts = [clean(f"The guard cannot work: {self._obstacle}", 2000), self._session.traits.how_to_stop]
        lines = [*wrap(title, width, "bold"), *(line for text in texts for line in (BLANK, *wrap(text, width)))]
        return Page([*lines, BLANK, key_hints([Keys.ASK, Keys.LEAVE], width)] if self._can_ask else lines)

    def action_confirm(self) -> None:
        """A yes that is typed during the check counts once the check has passed."""
        if self._can_ask and not self._is_confirmed:
            self._guard.start(self._ask, self._close)
        self._is_confirmed = True

    def _show_check(self, obstacle: str | None) -> None:
        self._obstacle, self._is_checked = obstacle, True
        self._can_ask = self._row.role != "teammate" and not obstacle
        if self._can_ask and self._is_confirmed:
            self._guard.start(self._ask, self._close)
        self.draw()

    def _check(self) -> str | None:
        return guard_obstacle(Sources(self.host.homes).of_harness(self._session.traits.harness), self._session.cwd)

    def _ask(self) -> None:
        try:
            ask_to_wrap_up(self._row.id, self._row.since)
        except UserError as error:
            self.host.tell(str(error), "error")

    def _close(self, _: None) -> None:
        if self.is_active:
            self.app.pop_screen()
