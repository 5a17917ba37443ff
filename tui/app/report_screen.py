"""The report as a screen. The user can open any session or outlier agent that it lists."""

from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.selection import Selection
from tokwatch.core.errors import UserError
from tokwatch.core.report.findings import ReportFindings, findings_of
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.history.file import History
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.kit.grid import bar
from tokwatch.tui.text.kit.spans import wrap
from tokwatch.tui.text.reports.report import report_page

_BAR_WIDTH = 20


class ReportScreen(Pager):
    READS_FILES = True

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._result: ReportFindings | str = "Reading…"  # the findings, or the text that shows in their place
        self._reading = self.new_job()

    def on_mount(self) -> None:
        self._reading.start(self._read, self._show_result)

    def page_inputs(self) -> object:
        return self._result

    def page(self, width: int) -> Page:
        findings = self._result
        if isinstance(findings, str):
            return Page(wrap(findings, width, "dim"))
        lines, links = report_page(findings, min(width, 120), in_full=True)
        targets = list(links.values())
        return Page(lines, list(links), lambda link: self.host.follow(*targets[link]))

    def _read(self) -> ReportFindings | str:
        """Reads the report, in a job. Returns the findings, or a message that says why there are none."""
        host = self.host

        def show_progress(done: int, total: int) -> None:
            self._reading.stop_if_abandoned()
            status = f"Reading {bar(done * _BAR_WIDTH // (total or 1), _BAR_WIDTH, _BAR_WIDTH)}"
            if status != self._result:
                self._result = status
                self.call_later(self.draw)

        try:
            history = History() if host.settings.history else None
            archive = Archive(Sources(host.homes), host.cache, history, host.clock(), show_progress)
            return findings_of(archive, Selection(), host.prices, host.settings.alerts)
        except UserError as error:
            return str(error)

    def _show_result(self, result: ReportFindings | str) -> None:
        self._result = result
