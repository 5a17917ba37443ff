"""Draws the agent tree's rows as a table. As the pane narrows, the least important columns are dropped first."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from tokwatch.core.costs.prices import model_key
from tokwatch.core.model.calls import CONTEXT, Calls
from tokwatch.core.model.limits import points, short_name
from tokwatch.core.model.snapshot import Row, SessionView, Snapshot, State
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.words import amount, dollars, estimate, percent, plural
from tokwatch.tui.text.kit.spans import Line, Span, clip, first_fitting, fit, justify, line_width, ljust, width_of
from tokwatch.tui.text.monitor.activity import activity_cell, guard_status
from tokwatch.tui.text.monitor.limits import limit_shares_of, points_cell, points_title, with_lockout_label
from tokwatch.tui.text.monitor.outline import TreeEntry

BARS = "▁▂▃▄▅▆▇█"
GLYPHS: dict[State, Span] = {
    "running": ("●", "good"),
    "waiting": ("?", "accent bold"),
    "idle": ("○", ""),
    "done": ("✓", "dim"),
    "failed": ("✗", "failed"),
    "stopped": ("■", "dim"),
}
LEVEL_STYLES = ("", "warning", "critical")

_FIXED = {"turns": 6, "flag": 1, "context": 5, "read": 7}
_FIXED_WIDTH = 2 + sum(_FIXED.values())  # with the state
# Columns and their widths, in the order in which they get room. The extras wait until names and NOW have theirs.
_MAIN = {"now": 19, "points": 6, "cost": 8, "spark": 9}
_EXTRAS = {"model": 12, "share": 6, "effort": 7, "long titles": 5}
_ORDER = ("turns", "flag", "context", "spark", "read", "share", "points", "cost", "model", "effort", "now")
_TEXT_GAPS = {"spark": 1, "model": 2, "effort": 1, "now": 2}  # before each column of text; figures are on the right
_WIDE = 100  # columns; in a narrower pane, guides and sparklines are shorter
_SHORT_SPARK = 6
_SHORT_VERBS = {"implement": "Impl", "review": "Rev", "re-review": "Re-rev"}
_SHORTEST_NAME = 20
_READABLE_NAME = 24
_NAME_BESIDE_A_BADGE = 14
_ROOMY_NAME, _LONG_NAME = 32, 40
_ROOM_BESIDE_A_NAME = 6  # for guides and badges
_ROOMY_NOW = 28
_SHORTEST_START = 5  # of a name whose middle is cut
_SMALLEST_SCALE = 50_000


class TreeTable:
    """Draws one snapshot's agent tree. The width decides which columns show, so they stay put as figures change."""

    def __init__(self, snapshot: Snapshot, width: int) -> None:
        self.width, self._snapshot, self._shares = width, snapshot, limit_shares_of(snapshot)
        self._guides = ("│  ", "   ", "├─ ", "└─ ") if width >= _WIDE else ("│ ", "  ", "├ ", "└ ")
        self._spark_width = _MAIN["spark"] if width >= _WIDE else _SHORT_SPARK
        rows = (row for session in snapshot.sessions for row in session.rows.values())
        self._subagent_peak = max((row.peak_context for row in rows if row.role != "controller"), default=0)
        self._names = {row.name for session in snapshot.sessions for row in session.rows.values()}
        self._columns = dict(_FIXED)  # with their widths
        main = _MAIN | {"spark": self._spark_width}
        if not self._shares:
            del main["points"]
        spare = self._add_columns(main, width - _FIXED_WIDTH - _SHORTEST_NAME)
        if "spark" in self._columns and _SHORTEST_NAME + spare < _READABLE_NAME:
            spare += self._columns.pop("spark")  # who it is matters more than the shape of its run
        if "spark" in self._columns:
            kept = _ROOMY_NAME - _SHORTEST_NAME + _ROOMY_NOW - _MAIN["now"]
            spare = kept + self._add_columns(_EXTRAS, spare - kept)
        to_name = spare
        if "now" in self._columns:
            wanted = max(_LONG_NAME, *(len(name) + _ROOM_BESIDE_A_NAME for name in self._names), 0)
            to_name = min(spare - spare // 3, wanted - _SHORTEST_NAME)
            self._columns["now"] += spare - to_name
        self._name_width = max(_SHORTEST_NAME + to_name, 4)
        self._columns["read"] += self._columns.get("long titles", 0)

    def _add_columns(self, columns: Mapping[str, int], spare: int) -> int:
        """Adds columns in order while they fit in `spare`, and returns the room that is left."""
        for column, needs in columns.items():
            if spare < needs:
                break
            self._columns[column] = needs
            spare -= needs
        return spare

    def titles(self, note: str = "") -> Line:
        read = "CACHE READ" if "long titles" in self._columns else "READ"
        titles = {"context": "CTX", "read": read, "points": points_title(self._shares), "cost": "≈COST", "flag": ""}
        widths = self._columns
        if "spark" in widths:  # one title is over both the figure and its sparkline
            titles |= {"context": "CONTEXT", "spark": ""}
            widths = widths | {"context": 8, "spark": widths["spark"] - 3}
        cells = {column: (titles.get(column, column.upper()), "dim") for column in widths}
        name = "  " + ljust(note or "AGENT", self._name_width), "accent" if note else "dim"
        return self._row_line([name], cells, widths)

    def line(self, entry: TreeEntry) -> Line:
        session = next(session for session in self._snapshot.sessions if session.id == entry.key[0])
        if entry.kind == "agent":
            return self._agent_line(entry, session)
        if entry.kind == "session":
            return _session_line(session, self._snapshot, self.width)
        return self._summary_line(entry, session)

    def _summary_line(self, entry: TreeEntry, session: SessionView) -> Line:
        rows = [session.rows[agent] for agent in entry.members]
        totals, in_session = total(row.totals for row in rows), total(row.in_session for row in rows)
        turns, flagged = sum(len(row.turns) for row in rows), sum(row.urgency > 0 for row in rows)
        at_work = entry.kind == "task" and not all(row.ended for row in rows)
        unfinished = sorted(row.state for row in rows if row.state in ("failed", "stopped"))
        name, flag = entry.name, " ▲"
        if entry.kind == "finished":
            name = f"{len(entry.members)} {'ended' if unfinished else 'finished'}"
            flag = f", {plural(flagged, 'outlier')}" if self._name_width >= 30 else f" {flagged}▲"
        badges = [(flag, "warning")] if flagged else []
        if totals.calls != in_session.calls:
            badges.append(("*", "dim"))
        style = "dim" if entry.kind == "finished" else "bold"
        cells = {"turns": (str(turns), style), **self._spend_cells(totals, in_session, session, style)}
        cells["points"] = (points_cell(sum(session.points_of(row.id) or 0 for row in rows)), style)
        glyph = GLYPHS["running" if at_work else unfinished[0] if unfinished else "done"]
        return self._row_line(self._name_cell(glyph, entry, (name, style), badges), cells)

    def _agent_line(self, entry: TreeEntry, session: SessionView) -> Line:
        snapshot, row = self._snapshot, with_lockout_label(session.rows[entry.key[1]], session)
        level, base = LEVEL_STYLES[row.urgency], "dim" if row.ended else ""
        alarmed = base if row.id in session.known else level or base
        glyph = ("▲", level) if level and row.state == "running" else GLYPHS[row.state]
        rules = {alert.rule for alert in row.alerts if alert.level != "hint"}
        badges = [(" ▲", alarmed)] if rules - {"waiting"} and glyph[0] != "▲" else []
        if rules <= {"waiting"} and row.state == "waiting":
            alarmed = "accent"
        if "stuck" in rules and row.failing and "now" not in self._columns:
            badges = [(f" ✗ {row.failing.count}×", "failed")]
        if (guard := guard_status(row)) and not (row.ended and "now" in self._columns):
            room = self._name_width - len(entry.lasts) * len(self._guides[0]) - len(" ()")
            is_roomy = room - len(guard.long) >= min(width_of(row.name), _NAME_BESIDE_A_BADGE)
            badges = [(f" ({guard.long})" if is_roomy else f" {guard.short}", guard.style)]
        if row.spans_sessions:
            badges.append(("*", "dim"))
        if entry.members:
            badges.append((f" +{len(entry.members)}", "accent"))
        cell = self._name_cell(glyph, entry, (_display_name(row, session, snapshot), alarmed), badges)
        unread = row.role == "controller" and session.id in snapshot.unread_controllers
        if unread or (not row.turns.rows and (row.unreadable_replies or (row.ended and not row.streams))):
            unknown = ("…" if unread else "?", "dim")
            return self._row_line(cell, dict.fromkeys(("turns", "context", "read"), unknown))
        # Subagents share a scale. A controller has its own, or a huge one would flatten them all.
        scale = _scale_for(row.peak_context if row.role == "controller" else self._subagent_peak)
        cells = {
            "turns": (str(len(row.turns)), alarmed),
            "flag": ("!" if level == "critical" and row.request != "held" else " ", alarmed),
            "context": (amount(row.context), base),
            "spark": (sparkline(row.turns, scale, self._spark_width - 1), alarmed or "read"),
            **self._spend_cells(row.totals, row.in_session, session, base),
            "points": (points_cell(session.points_of(row.id)), base),
            "model": (short_model(row.model), "dim"),
            "effort": (row.effort, "dim"),
            "now": activity_cell(row, snapshot.now, self._columns.get("now", 2) - 2),
        }
        return self._row_line(cell, cells)

    def _spend_cells(self, totals: Totals, in_session: Totals, session: SessionView, style: str) -> dict[str, Span]:
        return {
            "read": (amount(totals.cache_read), style),
            "share": (percent(in_session.tokens, session.totals.tokens), style),
            "cost": (cost_cell(totals), style),
        }

    def _name_cell(self, glyph: Span, entry: TreeEntry, name: Span, badges: list[Span]) -> list[Span]:
        through, past, branch, last_branch = self._guides
        guides = "".join(past if last else through for last in entry.lasts[:-1])
        guides += (last_branch if entry.lasts[-1] else branch) if entry.lasts else ""
        if len(guides) > self._name_width // 2:
            guides = "…" + guides[1 - self._name_width // 2 :]
        room = self._name_width - len(guides)
        badges = list(clip(badges, max(room - 4, 0)))
        room -= sum(width_of(text) for text, _ in badges)
        text = distinct_name(name[0], self._names, room)
        return [glyph, (f" {guides}", "dim"), (text, name[1]), *badges, (" " * (room - width_of(text)), "")]

    def _row_line(self, line: list[Span], cells: Mapping[str, Span], widths: Mapping[str, int] | None = None) -> Line:
        widths = widths or self._columns
        for column in filter(widths.get, _ORDER):
            (text, style), gap, width = cells.get(column, ("", "")), _TEXT_GAPS.get(column), widths[column]
            line.append((" " * gap + ljust(text, width - gap) if gap else text.rjust(width), style))
        return clip(line, self.width)


def _display_name(row: Row, session: SessionView, snapshot: Snapshot) -> str:
    if row.role != "controller" or not snapshot.every_live:
        return row.name
    name = session_name(session, snapshot)
    if len(snapshot.sessions) > 1:  # the row for the whole session has the title
        return f"{name} · {row.name}"
    return f"{name} · {session.title}" if session.title else name


def _session_line(session: SessionView, snapshot: Snapshot, width: int) -> Line:
    tokens, rate = amount(session.totals.tokens), f"{amount(session.burn)}/min"
    name = session_name(session, snapshot)
    cost = estimate(session.totals.cost) + ("+" if session.totals.partly_priced else "")
    shares = session.meter.shares
    share = f" · {points(session.points)} of {short_name(shares.window)}" if session.points and shares else ""
    wordings = f"{tokens} tokens{share} · {cost} · {rate}", f"{tokens}{share} · {rate}", tokens + share
    figures = [(first_fitting(wordings, width - min(width_of(name), width // 2) - 2), "bold")]
    title = [(name, "bold"), (f" · {session.title}" if session.title else "", "")]
    rule = " " + "─" * (width - line_width(title) - line_width(figures) - 3)
    return justify([*title, (rule.rstrip(), "dim")], figures, width)


def session_name(session: SessionView, snapshot: Snapshot) -> str:
    """A short name for the session that differs from those of the other sessions on screen."""
    name, traits = session.project, session.traits
    peers = [other for other in snapshot.sessions if other.traits.harness == traits.harness]
    if not name or sum(other.project == name for other in peers) > 1:
        prefix = session.id[: traits.id_length - 4]
        if sum(other.id.startswith(prefix) for other in peers) > 1:
            prefix = traits.short_id(session.id)
        name = f"{name} {prefix}".strip()
    return name if len(peers) == len(snapshot.sessions) else f"{name} ({traits.harness})"


def fit_name(name: str, width: int) -> str:
    """Cuts a name to the width. "Implement Task 7" is first shortened to "Impl Task 7", so that the number survives."""
    if width_of(name) <= width:
        return name
    if found := re.match(r"(?i)(\S+: |)(implement|re-review|review)( tasks?)( [\w.–-]+)", name):
        start = found[1] + _SHORT_VERBS[found[2].lower()] + found[3] + found[4]
        if len(start) >= width:
            return fit(start if len(start) <= width else start.replace(found[3], ""), width)
        name = start + name[found.end() :]
    return re.sub("[ :;,]+…$", "…", fit(name, width))


def distinct_name(name: str, names: Iterable[str], width: int) -> str:
    """Cuts a name to the width. If it would then look like another of `names`, their shared middle is cut instead."""
    short = fit_name(name, width)
    start = short.removesuffix("…")
    alike = {name, *(other for other in names if other.startswith(start))} if start != short else set()
    shared = name if alike else ""
    while not all(other.startswith(shared) for other in alike):
        shared = shared[:-1]
    cut = len(re.sub(r"[^\W_]*$", "", shared)) or len(shared)  # where the first word that differs begins
    if len(alike) < 2 or cut <= _SHORTEST_START or width < 2 * _SHORTEST_START or not name[cut:]:
        return short
    head = fit_name(name, max(width - max(width_of(other[cut:]) for other in alike), _SHORTEST_START))
    return head + distinct_name(name[cut:], [other[cut:] for other in alike], width - width_of(head))


def cost_cell(totals: Totals) -> str:
    """A cost as text for a table: "n/a" if no price is known, and with a "+" if only some calls have a price."""
    cost = totals.cost
    return "n/a" if cost is None else dollars(cost) + ("+" if totals.partly_priced else "")


def short_model(model: str) -> str:
    key = model_key(model)
    family, *version = key.split("-")
    return f"{family} {'.'.join(version)}" if version and all(part.isdigit() for part in version) else model


@lru_cache(maxsize=256)
def sparkline(turns: Calls, scale: int, width: int) -> str:
    """Draws an agent's context size over its turns as a few bar characters. `scale` is the tokens of a full bar."""
    count, cells = len(turns), min(len(turns), width)
    contexts = (turns.value((cell + 1) * count // cells - 1, CONTEXT) for cell in range(cells))
    return "".join(BARS[min(context * len(BARS) // scale, len(BARS) - 1)] for context in contexts)


def _scale_for(peak: int) -> int:
    """Rounds a peak context up to a sparkline's scale. Steps of 10% avoid redrawing all sparklines on every turn."""
    peak = max(_SMALLEST_SCALE, peak)
    return round(1.1 ** math.ceil(math.log(peak, 1.1)))
