"""What a screen may ask of the app. Screens know only this, so none imports the app or another screen."""

from collections.abc import Callable, Mapping
from typing import Protocol

from textual.notifications import SeverityLevel

from tokwatch.core.judge.snapshot import SessionView
from tokwatch.core.live.monitor import Snapshot
from tokwatch.core.read.cache import Cache
from tokwatch.core.settings import Settings
from tokwatch.core.tree.prices import Prices


class Host(Protocol):
    settings: Settings
    prices: Prices
    clock: Callable[[], int]
    claude_dir: str
    cache: Cache | None
    turn_limits: tuple[int, int]
    snapshot: Snapshot  # the one on show, which is not the newest while paused
    requests: Mapping[str, str]  # how far each agent's request to wrap up has got
    paused: bool

    def session(self, session_id: str) -> SessionView | None: ...

    def tell(self, message: str, severity: SeverityLevel = "information") -> None: ...

    def follow(self, session: str, agent: str = "") -> None: ...

    def open_detail(self, session: str, agent: str) -> None: ...

    def open_advice(self, session: str) -> None: ...

    def offer_wrap_up(self, session_id: str, agent: str) -> None: ...
