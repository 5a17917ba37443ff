"""The tree's rows as text. Columns leave by priority as the pane narrows."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tokwatch.core.analysis.prices import model_key
from tokwatch.core.live.schedule import CLOCK_STEP
from tokwatch.core.model.calls import CONTEXT, Calls
from tokwatch.core.model.snapshot import Row, SessionView, Snapshot, State
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.words import MINUTE, age, amount, dollars, percent, plural
from tokwatch.tui.text.outline import Entry
from tokwatch.tui.text.spans import Line, Span, clip, first_fitting, fit, left, width_of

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

_ALWAYS = 2 + 6 + 6 + 7  # state, turns, context, cache reads
_OPTIONAL = {"spark": 9, "cost": 8, "now": 18, "model": 12, "share": 6, "effort": 7, "long titles": 5}
_SHORT_VERBS = {"implement": "Impl", "review": "Rev", "re-review": "Re-rev"}
_SHORTEST_NAME = 22
_LONGEST_NAME = 52
_SMALLEST_SCALE = 100_000


class _Sum(NamedTuple):
    """The figures of a row that stands for several agents."""

    turns: int
    totals: Totals
    in_session: Totals
    flagged: int


class Table:
    def __init__(self, width: int) -> None:
        self.width = width
        spare = width - _ALWAYS - _SHORTEST_NAME
        self._has: set[str] = set()
        for column, needs in _OPTIONAL.items():
            if spare < needs:
                break
            self._has.add(column)
            spare -= needs
        to_name = min(spare * 2 // 3, _LONGEST_NAME - _SHORTEST_NAME) if "now" in self._has else spare
        self._name_width = max(_SHORTEST_NAME + to_name, 4)
        self._now_width = _OPTIONAL["now"] - 2 + spare - to_name
        self._read_width = 12 if "long titles" in self._has else 7
        self._guides = ("│  ", "   ", "├─ ", "└─ ") if width >= 60 else ("│ ", "  ", "├ ", "└ ")
        self._sums: dict[Entry, _Sum] = {}

    def titles(self, note: str = "") -> Line:
        long, spark = "long titles" in self._has, "spark" in self._has
        cells = {
            "turns": ("TURNS", "dim"),
            "context": ("CTX", "dim") if not spark else (" CONTEXT", "dim"),
            "read": ("CACHE READ" if long else "READ", "dim"),
            "share": ("SHARE", "dim"),
            "cost": ("≈COST", "dim"),
            "model": ("MODEL", "dim"),
            "effort": ("EFFORT", "dim"),
            "now": ("NOW", "dim"),
        }
        name = [("  " + left(note or "AGENT", self._name_width), "accent" if note else "dim")]
        return self._join(name, cells, titles=True)

    def forget_sums(self) -> None:
        self._sums.clear()

    def line(self, entry: Entry, snapshot: Snapshot, selected: bool = False) -> Line:
        session = next(session for session in snapshot.sessions if session.id == entry.key[0])
        if entry.kind == "agent":
            return self._agent_line(entry, session, snapshot, selected)
        turns, totals, in_session, flagged = self._sum(entry, session)
        at_work = entry.kind == "task" and any(not session.rows[agent].ended for agent in entry.members)
        name, flag = entry.name, " ▲"
        if entry.kind == "finished":
            name = f"{len(entry.members)} finished"
            flag = f", {plural(flagged, 'outlier')}" if self._name_width >= 30 else f" {flagged}▲"
        marks = [(flag, "warning dim")] if flagged else []
        if totals.calls != in_session.calls:
            marks.append(("*", "dim"))
        style = "dim" if entry.kind == "finished" else "bold"
        cells = {"turns": (str(turns), style), **self._spend_cells(totals, in_session, session, style)}
        glyph = GLYPHS["running" if at_work else "done"]
        return self._join(self._name_cell(glyph, entry, (name, style), marks, selected), cells)

    def _agent_line(self, entry: Entry, session: SessionView, snapshot: Snapshot, selected: bool) -> Line:
        row = session.rows[entry.key[1]]
        level, base = LEVEL_STYLES[row.urgency], "dim" if row.ended else ""
        alarmed = f"{'failed' if level == 'critical' else level} dim" if row.ended and level else level or base
        glyph = ("▲", level) if level and row.state == "running" else GLYPHS[row.state]
        marks = [(" ▲", alarmed)] if level and glyph[0] != "▲" else []
        if row.spans_sessions:
            marks.append(("*", "dim"))
        if entry.members:
            marks.append((f" +{len(entry.members)}", "accent"))
        if row.request and not row.ended:
            marks.append((f" wrap-up {row.request}" if self._name_width > 34 else f" ↩{row.request}", "accent"))
        name = row.name
        if row.role == "controller" and snapshot.every_live:
            name = " · ".join(filter(None, (session_name(session, snapshot), session.title)))
        cell = self._name_cell(glyph, entry, (name, alarmed), marks, selected)
        unread = row.role == "controller" and session.id in snapshot.unread_controllers
        if unread or (not row.turns.rows and (row.unreadable_replies or (row.ended and not row.streams))):
            unknown = ("…" if unread else "?", "dim")
            return self._join(cell, dict.fromkeys(("turns", "context", "read"), unknown))
        cells = {
            "turns": (str(len(row.turns)), alarmed),
            "flag": ("!" if level == "critical" else " ", alarmed),
            "context": (amount(row.context), base),
            "spark": (sparkline(row.turns, _scale(snapshot.sessions)), alarmed or "read"),
            **self._spend_cells(row.totals, row.in_session, session, base),
            "model": (short_model(row.model), "dim"),
            "effort": (row.effort, "dim"),
            "now": (_doing(row, snapshot.now, self._now_width), "accent" if row.state == "waiting" else base),
        }
        return self._join(cell, cells)

    def _spend_cells(self, totals: Totals, in_session: Totals, session: SessionView, style: str) -> dict[str, Span]:
        return {
            "read": (amount(totals.cache_read), style),
            "share": (percent(in_session.tokens, session.totals.tokens), style),
            "cost": (cost_cell(totals), style),
        }

    def _sum(self, entry: Entry, session: SessionView) -> _Sum:
        if entry.kind == "task" or entry not in self._sums:
            rows = [session.rows[agent] for agent in entry.members]
            self._sums[entry] = _Sum(
                turns=sum(len(row.turns) for row in rows),
                totals=total(row.totals for row in rows),
                in_session=total(row.in_session for row in rows),
                flagged=sum(row.urgency > 0 for row in rows),
            )
        return self._sums[entry]

    def _name_cell(self, glyph: Span, entry: Entry, name: Span, marks: list[Span], selected: bool) -> list[Span]:
        through, past, branch, last_branch = self._guides
        guides = "".join(past if last else through for last in entry.lasts[:-1])
        guides += (last_branch if entry.lasts[-1] else branch) if entry.lasts else ""
        if len(guides) > self._name_width // 2:
            guides = "…" + guides[1 - self._name_width // 2 :]
        room = self._name_width - len(guides)
        marks = list(clip(marks, max(room - 4, 0)))
        room -= sum(width_of(text) for text, _ in marks)
        text = fit_name(name[0], room)
        named = (text, f"{name[1].replace('dim', '')} reverse" if selected else name[1])
        return [glyph, (f" {guides}", "dim"), named, *marks, (" " * (room - width_of(text)), "")]

    def _join(self, name: list[Span], cells: Mapping[str, Span], titles: bool = False) -> Line:
        line = name

        def add(column: str, width: int, right: bool = True, gap: int = 1) -> None:
            text, style = cells.get(column, ("", ""))
            line.append((text.rjust(width) if right else " " * gap + left(text, width - gap), style))

        add("turns", 6)
        if titles and "spark" in self._has:
            add("context", 6 + _OPTIONAL["spark"], right=False)
        else:
            add("flag", 1)
            add("context", 5)
            if "spark" in self._has:
                add("spark", _OPTIONAL["spark"], right=False)
        add("read", self._read_width)
        for column in ("share", "cost", "model", "effort"):
            if column in self._has:
                add(column, _OPTIONAL[column], right=column in ("share", "cost"), gap=2 if column == "model" else 1)
        if "now" in self._has:
            add("now", self._now_width + 2, right=False, gap=2)
        return clip(line, self.width)


def session_name(session: SessionView, snapshot: Snapshot) -> str:
    """Short, but unlike that of any other session on screen."""
    project = session.project
    is_shared = sum(other.project == project for other in snapshot.sessions) > 1
    return f"{project} {session.id[:4]}".strip() if is_shared or not project else project


def fit_name(name: str, width: int) -> str:
    """In a plan every name starts alike, and it is the task's number that must not be cut."""
    if len(name) > width and (found := re.match(r"(?i)(implement|re-review|review)( tasks? [\w.–-]+)", name)):
        verb = found[1] if found.end() < width else _SHORT_VERBS[found[1].lower()]
        task = found[2] if len(verb + found[2]) <= width else " " + found[2].split()[1]
        return fit(verb + task + name[found.end() :], width) if len(verb + task) < width else fit(verb + task, width)
    return fit(name, width)


def cost_cell(totals: Totals) -> str:
    """A plus marks a sum that leaves out unpriced calls."""
    cost = totals.cost
    return "n/a" if cost is None else dollars(cost) + ("+" if totals.partly_priced else "")


def short_model(model: str) -> str:
    key = model_key(model)
    family, *version = key.split("-")
    return f"{family} {'.'.join(version)}" if version and all(part.isdigit() for part in version) else model


@lru_cache(maxsize=256)
def sparkline(turns: Calls, scale: int) -> str:
    """The whole run in eight cells."""
    count, cells = len(turns), min(len(turns), _OPTIONAL["spark"] - 1)
    contexts = (turns.value((cell + 1) * count // cells - 1, CONTEXT) for cell in range(cells))
    return "".join(BARS[min(context * len(BARS) // scale, len(BARS) - 1)] for context in contexts)


def _scale(sessions: Sequence[SessionView]) -> int:
    """Rises in steps, so that every sparkline is not redrawn on every turn."""
    peak = max(_SMALLEST_SCALE, *(session.peak_context for session in sessions))
    return round(1.1 ** math.ceil(math.log(peak, 1.1)))


def _doing(row: Row, now: int, width: int) -> str:
    elapsed = now - row.since
    if not row.since:
        return row.doing or row.state
    if row.ended:
        when = f" {age(elapsed)} ago" if elapsed >= MINUTE else ""
        reason = f": {row.doing}" if row.doing else ""
        return first_fitting((row.state + reason + when, row.state + when, row.state), width)
    if row.waits_for:  # the children's rows have the ages that matter
        return fit(row.doing, width)
    if row.state == "waiting":
        return first_fitting((f"{row.doing} · {age(elapsed)}", row.doing), width)
    separator = " · " if " " in row.doing else " "
    when = separator + age(elapsed - elapsed % CLOCK_STEP) if elapsed >= CLOCK_STEP else ""
    return fit(row.doing or row.state, width - len(when)) + when
