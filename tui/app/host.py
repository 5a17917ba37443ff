"""What a screen may ask of the app. Screens know only this, so none imports the app or another screen."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from textual.notifications import SeverityLevel

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.model.snapshot import SessionView, Snapshot
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Home
from tokwatch.core.store.cache import Cache


class Question(NamedTuple):
    """What a dialog shows. With nothing to do on a yes, it only informs."""

    title: str
    text: str  # of any length
    act: Callable[[], str | None] | None = None  # runs off the UI thread; the user is told its answer or UserError
    yes: str = "do it"
    no: str = "leave it"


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

    def copy(self, text: str) -> None: ...

    def confirm(self, question: Question) -> None: ...

    def follow(self, session: str, agent: str = "") -> None: ...

    def open_detail(self, session: str, agent: str) -> None: ...

    def open_advice(self, session: str) -> None: ...

    def open_timeline(self, session: str) -> None: ...

    def offer_wrap_up(self, session_id: str, agent: str) -> None: ...
