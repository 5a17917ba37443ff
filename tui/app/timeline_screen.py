"""The screen that shows the timeline."""

from msgspec.structs import replace

from tokwatch.core.detail.timeline import Timeline
from tokwatch.core.live.once import read_earlier_sessions
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.store import Store
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.pager import READING, Page, Pager
from tokwatch.tui.text.pages.timeline import Link, timeline_page


class TimelineScreen(Pager):
    """Shows the timeline of the displayed sessions, and of the earlier sessions that /clear links them to."""

    READS_FILES = True  # a thousand agents take too long for the thread that answers keys

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._sessions: tuple[SessionView, ...] = ()
        self._earlier: dict[object, list[SessionView]] = {}  # by a run's sessions and what the earlier ones spent
        self._now = 0

    def page_inputs(self) -> object:
        """Returns the values that the timeline depends on. If no session is left, it keeps the last ones seen."""
        if self.host.snapshot.sessions:
            self._sessions, self._now = self.host.snapshot.sessions, self.host.snapshot.now
        return self.room, self._now if any(session.live for session in self._sessions) else 0, self._sessions

    def page(self, width: int) -> Page:
        host, on_show, now = self.host, self._sessions, self._now
        if not on_show:
            return READING
        sessions = {each.id: each for session in on_show for each in self._with_earlier(session, len(on_show) > 1)}
        timeline = Timeline(list(sessions.values()), now, host.settings.alerts, host.prices, host.silences.of)
        page = timeline_page(timeline, now, width, self.room)
        links = list(page.links.values())
        return Page(page.lines, list(page.links), lambda link: self._open(links[link]), links)

    def _with_earlier(self, latest: SessionView, uses_project_name: bool) -> list[SessionView]:
        """Returns `latest` and the sessions before its /clears, oldest first, with their controllers numbered."""
        key = latest.run and (latest.run.sessions, latest.run.totals.calls - latest.totals.calls)
        if (earlier := self._earlier.get(key)) is None:
            store = Store(Sources(self.host.homes), self.host.cache)
            earlier = self._earlier[key] = read_earlier_sessions(latest, self.host.settings, store)
        name, named = (uses_project_name and latest.project) or latest.controller.name, []
        for number, session in enumerate([*earlier, latest], 1):
            row = replace(session.controller, name=f"{name} {number}" if earlier else name)
            named.append(session._replace(rows={**session.rows, row.id: row}))
        return named

    def _open(self, link: Link) -> None:
        (self.host.open_feed if self.host.session(link.session) else self.host.follow)(link.session, link.agent)
