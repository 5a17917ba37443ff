"""Two text screens: the full advice on /clear, and the help."""

import math

from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import MINUTE
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import Keys, bindings
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.kit.spans import clip, heading, wrap
from tokwatch.tui.text.monitor.chart import legend
from tokwatch.tui.text.monitor.limits import limit_shares_of, points_title
from tokwatch.tui.text.monitor.table import GLYPHS
from tokwatch.tui.text.pages.advice import advice_page

_MARKS = {
    ("▲", "warning"): "has an alert",
    ("!", "critical"): "a critical one",
    ("↩", "accent"): "told by tokwatch",
    ("*", "dim"): "has calls in other sessions",
}
_COLUMNS = {
    "TURNS": "model calls",
    "CTX": "tokens sent on the newest turn",
    "READ": "all cache re-reads",
    "≈COST": "at API list prices",
}
_KEY_WIDTH = 39  # two fit side by side in 80 columns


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
        described = (key.value for key in Keys if key.value.help)
        entries = [[(key.label.ljust(8), "bold"), (key.help.ljust(_KEY_WIDTH - 8), "")] for key in described]
        rows = math.ceil(len(entries) / (2 if width >= 2 * _KEY_WIDTH else 1))
        keys = [[span for entry in entries[row::rows] for span in entry] for row in range(rows)]
        marks = [*((glyph, state) for state, glyph in GLYPHS.items()), *_MARKS.items()]
        columns = [((title, "bold"), text) for title, text in _COLUMNS.items()]
        if shares := limit_shares_of(self.host.snapshot):
            columns.append(((points_title(shares), "bold"), "estimated points of the limit"))
        else:
            columns.append((("", ""), "For limits: tokwatch install statusline"))
        lines = [heading("Keys", width), *(clip(line, width) for line in keys)]
        for title, items in (("Marks", marks), ("Columns", columns)):
            lines += [heading(title, width), *legend(items, width)]
        return Page(lines)
