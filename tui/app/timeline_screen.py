"""A session by the clock."""

from tokwatch.tui.app.host import Host
from tokwatch.tui.app.pager import Pager


class TimelineScreen(Pager):
    def __init__(self, host: Host, session: str) -> None:
        super().__init__(host)
        self._session = session
