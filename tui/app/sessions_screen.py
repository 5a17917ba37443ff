"""The list of sessions, live ones first."""

from functools import cache, partial
from typing import TYPE_CHECKING

from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.overview import Listed, gist_of, list_sessions
from tokwatch.core.words import age, amount, plural
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.spans import LazyLine, Line, heading, left

if TYPE_CHECKING:
    from tokwatch.tui.app.app import TokwatchApp


class SessionsScreen(Pager):
    def __init__(self, tokwatch: "TokwatchApp") -> None:
        super().__init__(tokwatch)
        self._catalog, self._now = Catalog(tokwatch.claude_dir), tokwatch.clock()
        self._listed = list_sessions(self._catalog, self._now)

    def page(self, width: int) -> Page:
        listed = self._listed
        title = f"{plural(len(listed), 'session')}, {sum(entry.live for entry in listed)} live"
        lines: list[LazyLine] = [heading(title, width), *(cache(partial(self._line, entry, width)) for entry in listed)]
        return Page(lines, range(1, len(lines)), lambda link: self.tokwatch.follow(listed[link].session))

    def _line(self, entry: Listed, width: int) -> Line:
        gist = gist_of(entry, self._catalog)
        project_width = 10 if width < 60 else 18
        figures = f"{amount(gist.context) if gist.context else '':>6}{age(self._now - entry.modified):>5}"
        identity = f"  {entry.session[:8]:<8}" * (width >= 70)
        title_width = width - 3 - project_width - len(figures) - len(identity)
        return [
            ("● ", "good") if entry.live else ("  ", ""),
            (left(gist.project, project_width) + " ", "bold" if entry.live else ""),
            (left(gist.title or entry.session, title_width), ""),
            (figures + identity, "dim"),
        ]
