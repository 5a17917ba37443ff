"""The interface that screens use to call the app, so that no screen imports the app or another screen."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from textual.notifications import SeverityLevel

from tokwatch.core.assess.episodes import PastWaitLog
from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.snapshot import SessionView, Snapshot
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Home
from tokwatch.core.store.cache import Cache

if TYPE_CHECKING:
    from tokwatch.core.detail.feed import FeedItem, FeedReader

Act = Literal["wrap up", "stop"]
# A step runs off the UI thread. If it returns a question, the dialog shows that. Otherwise the dialog closes, and any
# returned text or UserError becomes a toast.
Step = Callable[[], "Question | str | None"]


class TypedText:
    """Holds the optional text that the user types into a dialog, for the confirming action to read."""

    text = ""


class Question(NamedTuple):
    """What a dialog shows, and what each answer does. Without `act`, the action for "yes", the dialog only informs."""

    title: str
    text: str  # of any length
    act: Step | None = None
    yes: str = "do it"
    no: str = "leave it"
    otherwise: Step | None = None  # on a no
    prepare: Step | None = None  # runs as soon as this question shows, and returns the real one
    copy: str = ""  # goes to the clipboard when the question shows
    line: TypedText | None = None


class Host(Protocol):
    settings: Settings
    prices: Prices
    clock: Callable[[], int]
    homes: list[Home]
    cache: Cache | None
    turn_limits: tuple[int, int]
    snapshot: Snapshot  # the one on show, which is not the newest while paused
    silences: PastWaitLog
    paused: bool
    is_demo: bool

    def session(self, session_id: str) -> SessionView | None: ...

    def tell(self, message: str, severity: SeverityLevel = "information") -> None: ...

    def copy(self, text: str) -> None: ...

    def follow(self, session: str, agent: str = "") -> None: ...

    def open_feed(self, session: str, agent: str, with_info: bool = False) -> None: ...

    def open_profile(self, session: SessionView, agent: str, whole_session: bool = False) -> None: ...

    def open_item(self, session: SessionView, agent: str, reader: "FeedReader", item: "FeedItem") -> None: ...

    def open_advice(self, session: str) -> None: ...

    def confirm_ending(self, act: Act, session_id: str, agent: str) -> None: ...

    def hand_over(self, session: SessionView, agent: str) -> None: ...
