"""The list of sessions, live ones first."""

from functools import cache, partial
from typing import TYPE_CHECKING

from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.overview import Listed, gist_of, list_sessions
from tokwatch.core.words import age, amount, plural
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.spans import LazyLine, Line, Span, clip, heading, left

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
        titles = _row(("  ", ""), "PROJECT", "TITLE", "CTX", "AGE", "ID", width)
        lines: list[LazyLine] = [heading(title, width), [(text, "dim") for text, _ in titles]]
        lines += [cache(partial(self._line, entry, width)) for entry in listed]
        return Page(lines, range(2, len(lines)), lambda link: self.tokwatch.follow(listed[link].session))

    def _line(self, entry: Listed, width: int) -> Line:
        gist = gist_of(entry, self._catalog)
        context, when = (
            amount(gist.context) if gist.context else "",
            age(self._now - entry.modified) if entry.modified else "",
        )
        mark = ("● ", "good") if entry.live else ("  ", "")
        return _row(mark, gist.project, gist.title or entry.session, context, when, entry.session[:8], width)


def _row(mark: Span, project: str, title: str, context: str, when: str, session: str, width: int) -> Line:
    project_width = 10 if width < 60 else 18
    figures = f"{context:>6}{when:>5}" + f"  {left(session, 8)}" * (width >= 70)
    title_width = width - 3 - project_width - len(figures)
    return clip(
        [mark, (left(project, project_width) + " ", "bold"), (left(title, title_width), ""), (figures, "dim")], width
    )
