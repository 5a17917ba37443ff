"""The screens that explain: the advice, and the keys."""

from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import MINUTE
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import Keys, bindings
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.kit.spans import BLANK, Line, under_headings, wrap
from tokwatch.tui.text.monitor.limits import points_title, shares_of
from tokwatch.tui.text.monitor.table import GLYPHS
from tokwatch.tui.text.pages.advice import advice_page

_STATES = {"waiting": "waiting for you", "stopped": "interrupted, killed, or its client is gone"}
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
    BINDINGS = bindings(Keys.HAND_OVER)

    def __init__(self, host: Host, session: str) -> None:
        super().__init__(host)
        self._session = session

    def hints(self) -> list[Keys]:
        return [Keys.HAND_OVER]

    def action_hand_over(self) -> None:
        if session := self.host.session(self._session):
            self.host.hand_over(session, CONTROLLER)

    def page_inputs(self) -> object:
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

        clears = " or ".join(sorted({session.traits.clear for session in self.host.snapshot.sessions}))
        legend = {glyph: _STATES.get(state, state) for state, glyph in GLYPHS.items()} | {
            ("▲", "warning"): "has an alert",
            ("!", "critical"): "a critical one",
            ("↩", "accent"): "a note, denial or stop from tokwatch",
            ("*", "dim"): f"includes calls in other sessions, such as before {clears or 'a restart'}",
        }
        icons = [
            line for (glyph, style), text in legend.items() for line in wrap(text, width, lead=(f"{glyph}  ", style))
        ]
        keys = entries({key.value.label: key.value.help for key in Keys if key.value.help}, 9)
        columns = entries(_COLUMNS, 7)
        if shares := shares_of(self.host.snapshot):
            columns += entries({points_title(shares): _POINTS}, 7)
        else:
            columns += [BLANK, *wrap(_HOW_TO_SEE_LIMITS, width, "dim")]
        return Page(under_headings({"Keys": keys, "Marks": icons, "Columns": columns}, width)[1:])
