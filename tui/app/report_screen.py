"""The report as a screen, from which any session or outlier opens."""

from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.selection import Selection
from tokwatch.core.errors import UserError
from tokwatch.core.report.findings import Findings, findings_of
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
        self._findings: Findings | None = None
        self._status = "Reading…"  # what shows until there are findings
        self._reading = self.new_job()

    def on_mount(self) -> None:
        self._reading.start(self._read, self._show_result)

    def on_unmount(self) -> None:
        self._findings = None

    def basis(self) -> object:
        return self._status, self._findings is None

    def page(self, width: int) -> Page:
        findings = self._findings
        if findings is None:
            return Page(wrap(self._status, width, "dim"))
        lines, links = report_page(findings, min(width, 120), in_full=True)
        targets = list(links.values())
        return Page(lines, list(links), lambda link: self.host.follow(*targets[link]))

    def _read(self) -> Findings | str:
        """Runs in the job. Returns the findings, or why there are none."""
        host, last_status = self.host, ""

        def show_progress(done: int, total: int) -> None:
            nonlocal last_status
            self._reading.stop_if_abandoned()
            status = f"Reading {bar(done * _BAR_WIDTH // (total or 1), _BAR_WIDTH, _BAR_WIDTH)}"
            if status != last_status:
                last_status = status
                self.call_later(self._show_result, status)

        try:
            history = History() if host.settings.history else None
            archive = Archive(Sources(host.homes), host.cache, history, host.clock(), show_progress)
            return findings_of(archive, Selection(), host.prices, host.settings.alerts)
        except UserError as error:
            return str(error)

    def _show_result(self, result: Findings | str) -> None:
        if isinstance(result, str):
            self._status = result
        else:
            self._findings = result
        self.draw()
