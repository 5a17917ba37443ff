"""What a screen may ask of the app. Screens know only this, so none imports the app or another screen."""

from collections.abc import Callable
from typing import Protocol

from textual.notifications import SeverityLevel

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.model.snapshot import SessionView, Snapshot
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Home
from tokwatch.core.store.cache import Cache


class Host(Protocol):
    settings: Settings
    prices: Prices
    clock: Callable[[], int]
    homes: list[Home]
    cache: Cache | None
    turn_limits: tuple[int, int]
    snapshot: Snapshot  # the one on show, which is not the newest while paused
    paused: bool

    def session(self, session_id: str) -> SessionView | None: ...

    def tell(self, message: str, severity: SeverityLevel = "information") -> None: ...

    def follow(self, session: str, agent: str = "") -> None: ...

    def open_detail(self, session: str, agent: str) -> None: ...

    def open_advice(self, session: str) -> None: ...

    def open_timeline(self, session: str) -> None: ...

    def offer_wrap_up(self, session_id: str, agent: str) -> None: ...
