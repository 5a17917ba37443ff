"""Asking one agent to wrap up, after a confirmation that names it."""

from typing import TYPE_CHECKING, ClassVar

from textual.binding import Binding, BindingType

from tokwatch.core.errors import UserError
from tokwatch.core.guard.obstacles import guard_obstacle
from tokwatch.core.guard.requests import ask_to_wrap_up
from tokwatch.core.judge.snapshot import Row, SessionView
from tokwatch.core.words import amount, clean
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.app.view import key_hints
from tokwatch.tui.text.detail import HOW_TO_STOP
from tokwatch.tui.text.spans import BLANK, wrap

if TYPE_CHECKING:
    from tokwatch.tui.app.app import TokwatchApp


class WrapUpScreen(Pager):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y,Y", "confirm"), Binding("n,N", "app.pop_screen")]

    def __init__(self, tokwatch: "TokwatchApp", session: SessionView, row: Row) -> None:
        super().__init__(tokwatch)
        self._row = row
        self._obstacle = guard_obstacle(tokwatch.claude_dir, session.cwd)
        self._can_ask = row.role != "teammate" and not self._obstacle

    def page(self, width: int) -> Page:
        row = self._row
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
            texts = [clean(f"The guard cannot work: {self._obstacle}", 2000), HOW_TO_STOP]
        lines = [*wrap(title, width, "bold"), *(line for text in texts for line in (BLANK, *wrap(text, width)))]
        return Page([*lines, BLANK, key_hints([("y", "ask it"), ("n", "leave it")], width)] if self._can_ask else lines)

    def action_confirm(self) -> None:
        if self._can_ask:
            try:
                ask_to_wrap_up(self._row.id, self._row.since)
            except UserError as error:
                self.tokwatch.tell(str(error), "error")
            self.tokwatch.pop_screen()
