"""The report as a screen, from which any session or outlier opens."""

from contextlib import suppress
from typing import TYPE_CHECKING

from textual.worker import get_current_worker

from tokwatch.core.errors import UserError
from tokwatch.core.history.archive import Archive
from tokwatch.core.history.selection import Selection
from tokwatch.core.history.study import Study, study_of
from tokwatch.core.read.store import Store
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.grid import bar
from tokwatch.tui.text.report import report_page
from tokwatch.tui.text.spans import wrap

if TYPE_CHECKING:
    from tokwatch.tui.app.app import TokwatchApp

_BAR_WIDTH = 20


class _Abandoned(Exception):
    """The user left before the reading was done."""


class ReportScreen(Pager):
    def __init__(self, tokwatch: "TokwatchApp") -> None:
        super().__init__(tokwatch)
        self._result: Study | str = "Reading…"

    def on_mount(self) -> None:
        self.run_worker(self._study, thread=True)

    def basis(self) -> object:
        return self._result if isinstance(self._result, str) else id(self._result)

    def page(self, width: int) -> Page:
        if isinstance(self._result, str):
            return Page(wrap(self._result, width, "dim"))
        lines, links = report_page(self._result, min(width, 120), in_full=True)
        targets = list(links.values())
        return Page(lines, list(links), lambda link: self.tokwatch.follow(*targets[link]))

    def _study(self) -> None:
        tokwatch, worker = self.tokwatch, get_current_worker()

        def show(result: Study | str) -> None:
            if worker.is_cancelled:
                raise _Abandoned
            if result != self._result:
                self._result = result
                self.call_later(self.draw)

        def show_progress(done: int, total: int) -> None:
            show(f"Reading {bar(done * _BAR_WIDTH // (total or 1), _BAR_WIDTH, _BAR_WIDTH)}")

        with suppress(_Abandoned):
            try:
                archive = Archive([tokwatch.claude_dir], Store(tokwatch.cache), tokwatch.clock(), show_progress)
                show(study_of(archive, Selection(), tokwatch.prices, tokwatch.settings.alerts))
            except UserError as error:
                show(str(error))
