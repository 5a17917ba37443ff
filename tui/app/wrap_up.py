"""Asking one agent to wrap up, after a confirmation that names it."""

from tokwatch.core.guard.requests import ask_to_wrap_up, guard_obstacle
from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.core.sources.known import Sources
from tokwatch.core.words import amount
from tokwatch.tui.app.dialog import Dialog
from tokwatch.tui.app.host import Host, Question


class WrapUpScreen(Dialog):
    def __init__(self, host: Host, session: SessionView, row: Row) -> None:
        super().__init__(host, Question(f"Ask {row.name} to wrap up?", "Checking the guard…"))
        self._row, self._session = row, session
        self._said_yes = False
        self._guard = self.new_job()

    def on_mount(self) -> None:
        self._guard.start(self._check, self._show_check)

    def action_confirm(self) -> None:
        """A yes that is typed during the check counts once the check has passed."""
        self._said_yes = True
        super().action_confirm()

    def _check(self) -> Question:
        row, session = self._row, self._session
        if row.role == "teammate":
            return Question(f"{row.name} is a teammate", "The guard leaves teammates alone. Message it in Claude Code.")
        if obstacle := guard_obstacle(Sources(self.host.homes).of_harness(session.traits.harness), session.cwd):
            return Question(
                f"Asking {row.name} to wrap up needs the guard",
                f"The guard cannot work: {obstacle}\n\n{session.traits.how_to_stop}",
            )
        return Question(
            self.question.title,
            f"It is at turn {len(row.turns)} and has used {amount(row.totals.tokens)} tokens. With its next tool "
            "call it is told to save its work and report. A model may ignore that.",
            lambda: ask_to_wrap_up(row.id, row.since),
            yes="ask it",
        )

    def _show_check(self, question: Question) -> None:
        self.question = question
        if self._said_yes:
            self.action_confirm()
        self.draw()
