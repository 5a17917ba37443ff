"""The screen that shows a session's timeline."""

from tokwatch.core.detail.timeline import Timeline
from tokwatch.core.model.snapshot import SessionView
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import Keys, closing_bindings
from tokwatch.tui.app.pager import READING, Page, Pager
from tokwatch.tui.text.pages.timeline import timeline_page


class TimelineScreen(Pager):
    """Shows a session's timeline."""

    BINDINGS = closing_bindings(Keys.TIMELINE)
    READS_FILES = True  # a thousand agents take too long for the thread that answers keys

    def __init__(self, host: Host, session: str) -> None:
        super().__init__(host)
        self._session_id = session
        self._session: SessionView | None = None
        self._now = 0

    def on_unmount(self) -> None:
        # Textual's caches keep a closed screen for a while.
        self._session = None

    def page_inputs(self) -> object:
        """Returns what the timeline is drawn from. A session that the monitor has left stays as last seen."""
        if session := self.host.session(self._session_id):
            self._session, self._now = session, self.host.snapshot.now
        is_live = self._session and self._session.live
        return self.room, self._now if is_live else 0, self._session

    def page(self, width: int) -> Page:
        host, session, now = self.host, self._session, self._now
        if session is None:
            return READING
        past = {agent: host.silences.of(session.id, agent) for agent in session.order}
        page = timeline_page(Timeline(session, now, host.settings.alerts, host.prices, past), now, width, self.room)
        links = list(page.links.values())
        return Page(page.lines, list(page.links), lambda link: host.open_feed(session.id, links[link].agent), links)
