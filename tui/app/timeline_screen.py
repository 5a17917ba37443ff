"""A session by the clock."""

from typing import ClassVar

from textual.binding import BindingType

from tokwatch.core.analysis.timeline import Timeline
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import Keys, bindings
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.spans import wrap
from tokwatch.tui.text.timeline import Link, TimelinePage, timeline_page


class TimelineScreen(Pager):
    BINDINGS: ClassVar[list[BindingType]] = bindings(Keys.TIMELINE)

    def __init__(self, host: Host, session: str) -> None:
        super().__init__(host)
        self._session = session
        self._drawing = self.new_job()  # a thousand agents take too long for the thread that answers keys
        self._asked_for: object = None
        self._drawn = TimelinePage([], {})
        self._width = 0

    def on_unmount(self) -> None:
        self._asked_for, self._drawn = None, TimelinePage([], {})

    def basis(self) -> object:
        return self._drawn

    def page(self, width: int) -> Page:
        self._width, links = width, self._links()
        lines = self._drawn.lines or wrap("Reading…", width, "dim")
        return Page(
            lines, list(self._drawn.links), lambda link: self.host.open_detail(self._session, links[link].agent)
        )

    def draw(self) -> None:
        super().draw()
        host, width, height = self.host, self._width, self.room
        session, now = host.session(self._session), host.snapshot.now
        # A session that the monitor has left, as it does on /clear, stays as it was last seen.
        if session is None or self._drawing.is_running:
            return
        wanted = (width, height, now if session.live else 0, session)
        if wanted != self._asked_for:
            self._asked_for = wanted
            self._drawing.start(
                lambda: timeline_page(Timeline(session, now, host.settings.alerts, host.prices), now, width, height),
                self._show_timeline,
            )

    def action_timeline(self) -> None:
        self.app.pop_screen()

    def _links(self) -> list[Link]:
        return list(self._drawn.links.values())

    def _show_timeline(self, page: TimelinePage) -> None:
        """The cursor stays on its agent while new lines come in above it."""
        before, self._drawn = self._drawn, page
        if self.link < len(before.links):
            line, selected = list(before.links.items())[self.link]
            if selected in (links := self._links()):
                self.link = links.index(selected)
                if self.top:
                    self.top += list(page.links)[self.link] - line
        self.draw()
