"""The screens that explain: the advice, and the keys."""

from typing import ClassVar

from textual.binding import BindingType

from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import MINUTE
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import Keys, bindings, key_help
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.kit.spans import BLANK, Line, heading, wrap
from tokwatch.tui.text.monitor.limits import points_title
from tokwatch.tui.text.monitor.table import GLYPHS
from tokwatch.tui.text.pages.advice import advice_page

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
    "CTX": "tokens sent on the newest turn; subagents' sparklines share one scale",
    "READ": "all tokens re-read from the cache",
    "SHARE": "of the session's tokens",
    "≈COST": "at API list prices; n/a is unpriced, and + partly so",
}
_POINTS = "estimated percentage points of the shortest limit; press a to see who else used it"
_HOW_TO_SEE_LIMITS = "To see a Claude subscription's limits, run: tokwatch install statusline"


class AdviceScreen(Pager):
    BINDINGS: ClassVar[list[BindingType]] = bindings(Keys.HAND_OVER)

    def __init__(self, host: Host, session: str) -> None:
        super().__init__(host)
        self._session = session

    def hints(self) -> list[Keys]:
        return [Keys.HAND_OVER]

    def action_hand_over(self) -> None:
        if session := self.host.session(self._session):
            self.host.hand_over(session, CONTROLLER)

    def basis(self) -> object:
        session = self.host.session(self._session)
        return session and (session.advice, session.meter, self.host.snapshot.now // MINUTE)

    def page(self, width: int) -> Page:
        session = self.host.session(self._session)
        if session is None:
            return Page(wrap("The monitor has left this session.", width))
        return Page(advice_page(session, width, self.host.snapshot.now))


class HelpScreen(Pager):
    def page(self, width: int) -> Page:
        def entries(meanings: dict[str, str], indent: int) -> list[Line]:
            return [
                line for name, text in meanings.items() for line in wrap(text, width, lead=(name.ljust(indent), "bold"))
            ]

        marks = [(GLYPHS[state], _STATES[state]) for state in GLYPHS]
        marks += [(("▲", "warning"), "has an alert"), (("!", "critical"), "a critical one")]
        marks.append((("↩", "accent"), "a note, denial or stop from tokwatch"))
        clears = " or ".join(sorted({session.traits.clear for session in self.host.snapshot.sessions}))
        marks.append((("*", "dim"), f"includes calls in other sessions, such as before {clears or 'a restart'}"))
        symbols = [line for (glyph, style), text in marks for line in wrap(text, width, lead=(f"{glyph}  ", style))]
        keys, columns = entries(key_help(), 9), entries(_COLUMNS, 7)
        if shares := [session.meter.shares for session in self.host.snapshot.sessions if session.meter.shares]:
            columns += entries({points_title(shares): _POINTS}, 7)
        else:
            columns += [BLANK, *wrap(_HOW_TO_SEE_LIMITS, width, "dim")]
        lines = [heading("Keys", width), *keys, BLANK, heading("Marks", width), *symbols, BLANK]
        return Page([*lines, heading("Columns", width), *columns])
