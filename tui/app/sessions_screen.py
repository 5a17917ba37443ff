"""The list of sessions, live ones first."""

from functools import partial

from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.overview import Listed, gist_of, list_sessions
from tokwatch.core.sources.known import Sources
from tokwatch.core.words import age, amount, plural
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.pager import Page, Pager
from tokwatch.tui.text.spans import LazyLine, Line, Span, clip, heading, left


class SessionsScreen(Pager):
    READS_FILES = True

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._now = host.clock()
        self._listing: tuple[Catalog, list[Listed]] | None = None  # made once, so that a resize moves no row

    def on_unmount(self) -> None:
        self._listing = None

    def page(self, width: int) -> Page:
        listing = self._listing
        if listing is None:
            catalog = Catalog(Sources(self.host.homes))
            listing = catalog, list_sessions(catalog, self._now)
            if self.is_attached:
                self._listing = listing
        catalog, listed = listing
        title = f"{plural(len(listed), 'session')}, {sum(entry.live for entry in listed)} live"
        titles = _row(("  ", ""), "PROJECT", "TITLE", "CTX", "AGE", "ID", width)
        lines: list[LazyLine] = [heading(title, width), [(text, "dim") for text, _ in titles]]
        lines += [partial(self._line, entry, catalog, width) for entry in listed]
        return Page(lines, range(2, len(lines)), lambda link: self.host.follow(listed[link].session))

    def _line(self, entry: Listed, catalog: Catalog, width: int) -> Line:
        gist = gist_of(entry, catalog)
        context, when = (
            amount(gist.context) if gist.context else "",
            age(self._now - entry.modified) if entry.modified else "",
        )
        mark = ("● ", "good") if entry.live else ("  ", "")
        return _row(mark, gist.project, gist.title or entry.session, context, when, entry.session[:8], width)


def _row(mark: Span, project: str, title: str, context: str, when: str, session: str, width: int) -> Line:
    project_width = 10 if width < 60 else 18
    figures = f"{context:>6}{when:>5}"
    if width >= 70:
        figures += f"  {left(session, 8)}"
    title_width = width - 3 - project_width - len(figures)
    return clip(
        [mark, (left(project, project_width) + " ", "bold"), (left(title, title_width), ""), (figures, "dim")], width
    )
