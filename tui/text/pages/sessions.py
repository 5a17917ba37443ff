"""Draws the list of sessions as a table. Columns are dropped as the pane narrows."""

from tokwatch.core.live.overview import Caption, Overview, SessionEntry, SessionFigures
from tokwatch.core.model.limits import Shares
from tokwatch.core.model.snapshot import URGENCY
from tokwatch.core.words import age, amount
from tokwatch.tui.text.kit.spans import DOT, Line, Span, clip, first_fitting, line_width, ljust, width_of
from tokwatch.tui.text.monitor.limits import points_cell, points_title
from tokwatch.tui.text.monitor.table import GLYPHS, LEVEL_STYLES, cost_cell

_CLIENT_WIDTH, _NARROW_CLIENT_WIDTH = 8, 2


class SessionTable:
    def __init__(self, overview: Overview, shares: list[Shares], width: int, now: int) -> None:
        self._points = {session: share for each in shares for session, share in each.by_session.items()}
        self._points_title, self._id_width = points_title(shares), overview.id_width
        self._width, self._now = width, now
        self._project_width = min(max(width // 6, 8), 20)
        self._shows_client = overview.has_several_clients
        self._client_width = _CLIENT_WIDTH if width >= 60 else _NARROW_CLIENT_WIDTH
        self._shows_context, self._shows_id = width >= 70, width >= 80

    def titles(self) -> Line:
        figures = self._figures(
            "CLIENT", "CONTEXT", "TOKENS" if self._width >= 50 else "TOK", self._points_title, "≈COST", "AGE", "ID"
        )
        return [(text, "dim") for text, _ in self._line((" ", ""), "PROJECT", [("TITLE", "")], figures)]

    def row(self, entry: SessionEntry, caption: Caption, figures: SessionFigures | None) -> Line:
        """Draws one session's line. `figures` is None until the session has been read."""
        active = max(entry.modified, figures.last_active if figures and entry.live else 0)
        cells = self._figures(
            entry.client,
            amount(figures.context) if figures and figures.context else "",
            amount(figures.totals.tokens) if figures else "…",
            points_cell(self._points.get(entry.session)),
            cost_cell(figures.totals) if figures else "",
            age(self._now - active) if active else "",
            entry.short_id,
        )
        icon = GLYPHS["running"] if (figures.live if figures else entry.live) else (" ", "")
        title: list[Span] = [(caption.title or entry.session, "")]
        if figures and figures.alerts:
            alert, more = figures.alerts[0], f" +{len(figures.alerts) - 1}" if figures.alerts[1:] else ""
            style, room = LEVEL_STYLES[URGENCY[alert.level]], self._title_width(cells)
            icon = GLYPHS["waiting"] if alert.rule == "waiting" else ("▲", style)
            if width_of(alert.message + more) <= room - min(width_of(caption.title) + 3, 24):
                need = alert.message + more
            else:
                need = first_fitting((alert.brief + more, alert.brief, alert.briefest or alert.brief), room)
            title = [(need, style), DOT, *title] if width_of(need) + 8 <= room else [(need, style)]
        return self._line(icon, caption.project, title, cells)

    def _figures(self, client: str, context: str, tokens: str, share: str, cost: str, when: str, session: str) -> Line:
        cells: list[Span] = []
        if self._shows_client:
            cells.append((" " + ljust(client[: self._client_width], self._client_width), "dim"))
        if self._shows_context:
            cells.append((f" {context:>7}", "dim"))
        if self._width >= 50:
            share = f" {share:>5}" if self._points else ""
            cells += [(f" {tokens:>6}{share} {cost:>7}", ""), (f" {when:>4}", "dim")]
        else:
            cells += [(f" {tokens:>5} {share if self._points else cost:>6}", ""), (f" {when:>3}", "dim")]
        if self._shows_id:
            cells.append(("  " + ljust(session, self._id_width), "dim"))
        return cells

    def _title_width(self, figures: Line) -> int:
        return max(self._width - 3 - self._project_width - line_width(figures), 0)

    def _line(self, icon: Span, project: str, title: Line, figures: Line) -> Line:
        room = self._title_width(figures)
        title = clip(title, room)
        gap = " " * (room - line_width(title))
        project = f" {ljust(project, self._project_width)} "
        return clip([icon, (project, "bold"), *title, (gap, ""), *figures], self._width)
