"""The screen that lists sessions. It shows at once; totals load in the background for rows in or near view."""

from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic

from tokwatch.core.live.overview import Caption, FigureReader, Overview, SessionEntry, SessionFigures, figures_of
from tokwatch.core.sources.known import Sources
from tokwatch.core.words import plural
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.kit.long_text import LazyLines, concat_lines
from tokwatch.tui.text.kit.spans import Line, heading, plain, wrap
from tokwatch.tui.text.monitor.header import file_flaws
from tokwatch.tui.text.monitor.limits import limit_shares_of
from tokwatch.tui.text.pages.sessions import SessionTable

_HEAD_LINES = 2
_REFRESH_SECONDS = 2
_SECONDS_BETWEEN_DRAWS = 0.1
_SEARCHED_BETWEEN_DRAWS = 1000


class SessionsScreen(Pager):
    READS_FILES = True
    filter_hint = "project, title or id"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        # Only the job that makes the page changes these three.
        self._overview: Overview | None = None  # made once, so that no row moves
        self._searched = 0  # how many sessions have had their captions read for the filter
        self._matching: Sequence[SessionEntry] = ()
        self._reading = self.new_job()
        self._reader: FigureReader | None = None  # only the reading job uses it
        self._figures: dict[str, SessionFigures] = {}
        self._outdated: set[str] = set()
        self._updates = 0

    def on_mount(self) -> None:
        self.set_interval(_REFRESH_SECONDS, self.refresh_live_rows)

    def refresh_live_rows(self) -> None:
        if self.is_current and not self.host.paused:
            self._outdated = {session for session, figures in self._figures.items() if figures.live}
            self.draw()

    def page_inputs(self) -> object:
        return self._updates, self._searched, self.top, self.room

    def draw(self) -> None:
        super().draw()
        if self._reading.is_running:
            return
        sessions = self._sessions_near_view()
        if wanted := [session for session in sessions if session not in self._figures or session in self._outdated]:
            self._reading.start(partial(self._read_figures, wanted, sessions), self._show_figures)

    def _sessions_near_view(self) -> list[str]:
        """The sessions in view, then those of the next screenful and of the one before."""
        first = max(self.top - _HEAD_LINES, 0)
        near = [*self._matching[first : first + 2 * self.room], *self._matching[max(first - self.room, 0) : first]]
        return [entry.session for entry in near]

    def page(self, width: int) -> Page:
        now = self.host.clock()
        overview = self._overview or Overview(Sources(self.host.homes), now)
        listed = matching = overview.listed
        title = f"{plural(len(listed), 'session')}, {overview.live} live"
        if self.filter:
            self._searched = min(self._searched + _SEARCHED_BETWEEN_DRAWS, len(listed))
            matching = [
                entry
                for entry in listed[: self._searched]
                if self.matches_filter(entry.session, *overview.caption(entry.session))
            ]
            title = f"{len(matching):,} of {plural(self._searched, 'session')}"
            title += ", searching…" if self._searched < len(listed) else ""
        self._overview, self._matching = overview, matching
        table = SessionTable(overview, limit_shares_of(self.host.snapshot), width, now)
        captions = {session: overview.caption(session) for session in self._sessions_near_view()}  # each reads a file

        def lines(caption_of: Callable[[str], Caption]) -> LazyLines:
            def row(index: int) -> Line:
                entry = matching[index]
                return table.row(entry, caption_of(entry.session), self._figures.get(entry.session))

            flaws = [line for flaw in file_flaws(overview.unreadable.items()) for line in wrap(flaw, width, "warning")]
            return concat_lines([[heading(title, width), table.titles()], LazyLines(len(matching), row), flaws])

        return Page(
            lines(lambda session: captions.get(session, Caption("", "…"))),
            range(_HEAD_LINES, _HEAD_LINES + len(matching)),
            lambda link: self.host.follow(matching[link].session),
            text=lambda: "\n".join(map(plain, lines(overview.caption))),
        )

    def _read_figures(self, wanted: list[str], near: list[str]) -> dict[str, SessionFigures]:
        """Reads the wanted sessions' totals in the background. Returns after 0.1 s, so that the first show soon."""
        host, found = self.host, {}
        reader = self._reader = self._reader or FigureReader(Sources(host.homes), host.settings, host.cache, host.clock)
        reader.keep_only(near)
        until = monotonic() + _SECONDS_BETWEEN_DRAWS
        for session in wanted:
            if not host.snapshot.unread_files and (followed := host.session(session)):
                found[session] = figures_of(followed)
            else:
                found[session] = reader.read(session, lambda done, total: self._reading.stop_if_abandoned())
            if monotonic() > until:
                break
        return found

    def _show_figures(self, found: dict[str, SessionFigures]) -> None:
        self._figures |= found
        self._outdated -= found.keys()
        self._updates += 1
