"""The screens that explain: an agent's detail, the advice, and the keys."""

from typing import ClassVar

from textual.binding import BindingType

from tokwatch.core.analysis.feed import read_feed
from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.core.model.streams import is_unique_agent_id
from tokwatch.core.sources.known import Sources
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import Keys, bindings, key_help
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.advice import advice_page
from tokwatch.tui.text.detail import detail_page
from tokwatch.tui.text.spans import BLANK, Line, heading, wrap
from tokwatch.tui.text.table import GLYPHS

_STATES = {
    "running": "running",
    "waiting": "waiting for you",
    "idle": "idle",
    "done": "done",
    "failed": "failed",
    "stopped": "interrupted, killed, or its client is gone",
}
_COLUMNS = {
    "TURNS": "model calls so far",
    "CTX": "tokens sent on the newest turn; sparklines share one scale",
    "READ": "all tokens re-read from the cache",
    "SHARE": "of the session's tokens",
    "≈COST": "at API list prices; n/a is unpriced, and + partly so",
}


class DetailScreen(Pager):
    BINDINGS: ClassVar[list[BindingType]] = bindings(Keys.WRAP_UP)
    READS_FILES = True

    def __init__(self, host: Host, session: str, agent: str) -> None:
        super().__init__(host)
        self._session, self._agent = session, agent
        self._found: tuple[SessionView, Row] | None = None

    def basis(self) -> object:
        """Finds the agent in whichever session it has moved to. Once it is in none, its last figures stay."""
        for session in sorted(self.host.snapshot.sessions, key=lambda session: session.id != self._session):
            is_same_agent = session.id == self._session or is_unique_agent_id(self._agent)
            if (
                is_same_agent
                and self._agent in session.rows
                and session.id not in self.host.snapshot.unread_controllers
            ):
                self._found = session, session.rows[self._agent]
                break
        return self._found and self._found[1]

    def page(self, width: int) -> Page:
        if self._found is None:
            return Page([[("Reading…", "dim")]])
        session, row = self._found
        feed = read_feed(Sources(self.host.homes), row)
        return Page(detail_page(row, session, feed, self.host.prices, width, self.host.turn_limits))

    def hints(self) -> list[Keys]:
        if self._found and self._found[1].role == "subagent" and not self._found[1].ended:
            return [Keys.WRAP_UP]
        return []

    def action_wrap_up(self) -> None:
        if self._found:
            self.host.offer_wrap_up(self._found[0].id, self._agent)


class AdviceScreen(Pager):
    def __init__(self, host: Host, session: str) -> None:
        super().__init__(host)
        self._session = session

    def basis(self) -> object:
        session = self.host.session(self._session)
        return session and session.advice

    def page(self, width: int) -> Page:
        session = self.host.session(self._session)
        return Page(advice_page(session, width) if session else wrap("The monitor has left this session.", width))


class HelpScreen(Pager):
    def page(self, width: int) -> Page:
        def entries(meanings: dict[str, str], indent: int) -> list[Line]:
            return [
                line for name, text in meanings.items() for line in wrap(text, width, lead=(name.ljust(indent), "bold"))
            ]

        marks = [(GLYPHS[state], _STATES[state]) for state in GLYPHS]
        marks += [(("▲", "warning"), "has an alert"), (("!", "critical"), "a critical one")]
        marks.append((("*", "dim"), "includes calls in other sessions, such as before /clear"))
        symbols = [line for (glyph, style), text in marks for line in wrap(text, width, lead=(f"{glyph}  ", style))]
        keys, columns = entries(key_help(), 9), entries(_COLUMNS, 7)
        return Page(
            [
                heading("Keys", width),
                *keys,
                BLANK,
                heading("Marks", width),
                *symbols,
                BLANK,
                heading("Columns", width),
                *columns,
            ]
        )
