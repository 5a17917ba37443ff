"""Draws the timeline page: a lane for each agent and a tokens/min chart on one time axis, then a log of events."""

import math
from collections import Counter
from typing import NamedTuple

from tokwatch.core.detail.timeline import Axis, Kind, Moment, Timeline
from tokwatch.core.model.runaways import RULES
from tokwatch.core.model.snapshot import URGENCY, Row
from tokwatch.core.model.totals import total
from tokwatch.core.words import MINUTE, age, amount, clock_time, plural
from tokwatch.tui.text.kit.spans import BLANK, Line, Span, clip, first_fitting, heading, ljust, merged, width_of, wrap
from tokwatch.tui.text.monitor.chart import legend
from tokwatch.tui.text.monitor.header import cost_text
from tokwatch.tui.text.monitor.table import BARS, GLYPHS, LEVEL_STYLES, fit_name

_WORKED, _PAUSED, _STUCK, _BREAK, _EMPTY = ("━", "read bold"), ("·", "dim"), ("▒", "warning"), ("┊", "dim"), (" ", "")
_ICONS: dict[Kind, tuple[Span, str]] = {
    "rebuild": (("R", "write bold"), "cache missed"),
    "compaction": (("C", "accent bold"), "compacted"),
    "alert": (("▲", "warning"), "alert"),
    "guard": (("↩", "accent bold"), "told by tokwatch"),
    "waiting": (GLYPHS["waiting"], "needs you"),
    "done": (GLYPHS["done"], ""),
    "stopped": (GLYPHS["stopped"], ""),
    "failed": (GLYPHS["failed"], ""),
    "limit": (("!", "critical"), "critical"),
}  # with their meanings in the legend; of two in one cell, the later one shows
_FEWEST_LANES = 5
_MOST_ROUTINE_AMONG_THE_REST = 8
_WIDE = 70


class Link(NamedTuple):
    session: str
    agent: str
    place: str  # "lane", "shared lane", or the kind of a line of the log
    time: int = 0


class TimelinePage(NamedTuple):
    lines: list[Line]
    links: dict[int, Link]  # by line

    def add(self, lines: list[Line], link: Link) -> None:
        self.links[len(self.lines)] = link
        self.lines.extend(lines)


def timeline_page(timeline: Timeline, now: int, width: int, height: int) -> TimelinePage:
    """Draws the agents' lanes, the tokens/min chart and the event log. Lanes leave room for the log's start."""
    if not timeline.times:
        return TimelinePage([heading("By the clock", width), [("Nothing has happened yet.", "dim")]], {})
    page, log = TimelinePage([_title(timeline, now, width)], {}), _event_log(timeline, width)
    chart_height = min(max(height // 10, 1), 4)
    for_lanes = height - 6 - chart_height - min(len(log.lines), height // 3)
    own, shared = timeline.lanes(max(for_lanes, _FEWEST_LANES))
    others = f"{len(shared):,} more" if shared else ""
    name_width = min(max(8, len(others), *(width_of(row.name) for row in own)), max(width * 3 // 10, 4))
    margin, figure_width = name_width + 3, 6 if width >= _WIDE else 0
    axis = Axis(timeline.times, max(width - margin - figure_width, 1))

    def lane(icon: Span, name: str, cells: list[Span], tokens: int) -> Line:
        figure = amount(tokens).rjust(width - margin - len(cells)) if figure_width else ""
        return [icon, (f" {ljust(fit_name(name, name_width), name_width)} ", ""), *merged(cells), (figure, "dim")]

    page.lines.append([(" " * margin + _axis_labels(axis, timeline.times[-1], width - margin), "dim")])
    used: set[str] = set()
    for row in own:
        cells = _lane_cells(row, timeline, axis)
        used.update(symbol for symbol, _ in cells)
        is_flagged = row.urgency and row.state in ("running", "idle")
        icon = ("▲", LEVEL_STYLES[row.urgency]) if is_flagged else GLYPHS[row.state]
        page.add([lane(icon, row.name, cells, row.totals.tokens)], Link(timeline.session_of(row).id, row.id, "lane"))
    if shared:
        tokens = sum(row.totals.tokens for row in shared)
        biggest = max(shared, key=lambda row: row.totals.tokens)
        cells = _shared_lane_cells(shared, timeline, axis)
        link = Link(timeline.session_of(biggest).id, biggest.id, "shared lane")
        page.add([lane(("+", "dim"), others, cells, tokens)], link)
    page.lines.extend(_spending_chart(timeline, axis, margin, width, chart_height))
    page.lines.extend(_legend(axis, used, width))
    if height >= 22:
        page.lines.append(BLANK)
    page.links.update({len(page.lines) + line: link for line, link in log.links.items()})
    page.lines.extend(log.lines)
    return page._replace(lines=[clip(line, width) for line in page.lines])


def _title(timeline: Timeline, now: int, width: int) -> Line:
    sessions, first, last = timeline.sessions, timeline.times[0], timeline.times[-1]
    period = clock_time(first, now)
    if any(session.live for session in sessions):
        period += " to now"
    elif last // MINUTE != first // MINUTE:
        period += f" to {clock_time(last, first)}"
    totals = total(session.totals for session in sessions)
    spent = f"{amount(totals.tokens)} · {cost_text(totals)}"
    named = f"{plural(len(sessions), 'session') if sessions[1:] else sessions[0].project or 'Session'} by the clock"
    return heading(first_fitting((f"{named} · {period} · {spent}", f"{period} · {spent}", period), width), width)


def _axis_labels(axis: Axis, end: int, width: int) -> str:
    """The time labels of the axis. Those after an idle gap are placed first, and the rest where there is room."""
    cells, text = axis.cells, [" "] * width
    resumed = [column + 1 for column, cell in enumerate(cells) if cell.is_break]
    taken: set[int] = set()
    labels: set[str] = set()
    for column in (0, *reversed(resumed), *range(len(cells))):
        cell = cells[column]
        label = "▏" + clock_time(cell.start, end)
        room = range(column, column + len(label) + (0 if column in resumed else 3))
        if not cell.is_break and label not in labels and column + len(label) <= width and taken.isdisjoint(room):
            text[column : column + len(label)] = label
            taken.update(range(column, column + len(label) + 4))
            labels.add(label)
    return "".join(text)


def _empty_lane(axis: Axis) -> list[Span]:
    return [_BREAK if cell.is_break else _EMPTY for cell in axis.cells]


def _lane_cells(row: Row, timeline: Timeline, axis: Axis) -> list[Span]:
    cells, (start, stop) = _empty_lane(axis), timeline.lifespan(row)
    if not start:
        return cells
    moments = [moment for moment in timeline.log if moment.row is row]
    stuck = [(moment.time, moment.until or math.inf) for moment in moments if moment.rule in RULES]
    waits = [(moment.time, moment.until) for moment in moments if moment.rule == "waiting" and moment.until]
    if row.state == "waiting":
        waits.append((row.asked_at, stop + 1))
    worked = timeline.worked(row, axis)
    for column in axis.columns(start, stop):
        cell = axis.cells[column]
        if cell.is_break:
            continue
        if any(began < cell.stop and cell.start < ended for began, ended in waits):
            cells[column] = GLYPHS["waiting"]
        elif column in worked:
            cells[column] = _STUCK if any(began < cell.start < ended for began, ended in stuck) else _WORKED
        else:
            cells[column] = _PAUSED
    for kind in _ICONS:
        for moment in moments:
            if moment.kind == kind and not (kind == "rebuild" and moment.is_routine):
                cells[axis.column(moment.time)] = _icon(moment)
    return cells


def _shared_lane_cells(rows: list[Row], timeline: Timeline, axis: Axis) -> list[Span]:
    """Draws the single lane for all agents without their own. The more of them were working, the higher the bar."""
    cells, at_work = _empty_lane(axis), Counter(column for row in rows for column in timeline.worked(row, axis))
    most = max(at_work.values(), default=1)
    for column, count in at_work.items():
        cells[column] = BARS[math.ceil(count / most * 6) - 1], "dim"
    for row in rows:
        if row.state == "failed" and row.since:
            cells[axis.column(row.since)] = GLYPHS["failed"]
    return cells


def _spending_chart(timeline: Timeline, axis: Axis, margin: int, width: int, height: int) -> list[Line]:
    spending = timeline.spending
    if not spending.peak:
        return []
    eighths = [math.ceil(spending.rate(cell) / spending.peak * height * len(BARS)) for cell in axis.cells]
    lines: list[Line] = []
    for level in reversed(range(height)):
        filled = zip((min(top - level * len(BARS), len(BARS)) for top in eighths), _empty_lane(axis), strict=True)
        cells = [(BARS[part - 1], "accent") if part > 0 else empty for part, empty in filled]
        lines.append([(ljust("" if level else "  tokens/min", margin - 1) + " ", "dim"), *merged(cells)])
    peak = f"peak {amount(spending.peak)}/min at {clock_time(spending.peak_time, timeline.times[-1])}"
    column = margin + axis.column(spending.peak_time)
    if column + 2 + len(peak) <= width:
        return [*lines, [(" " * column + f"↑ {peak}", "accent")]]
    return [*lines, [(f"{peak} ↑".rjust(column + 1) if column > len(peak) else f"  {peak}", "accent")]]


def _legend(axis: Axis, used: set[str], width: int) -> list[Line]:
    meanings = [(_WORKED, "worked"), (_PAUSED, "between turns"), (_STUCK, "ran away"), *_ICONS.values()]
    items = [(symbol, meaning) for symbol, meaning in meanings if meaning and symbol[0] in used]
    if idle := [cell.stop - cell.start + 1 for cell in axis.cells if cell.is_break]:
        lengths = ", ".join(map(age, idle)) if len(idle) <= 3 else f"{age(sum(idle))} in all"
        items.append((_BREAK, f"idle {lengths}"))
    if width >= _WIDE and axis.step >= MINUTE:
        items.append((("", ""), f"a cell is about {age(axis.step)}"))
    return legend(items, width)


def _event_log(timeline: Timeline, width: int) -> TimelinePage:
    """Draws the event log: first what still needs the user, then the rest. Routine events, if many, are listed last."""
    rest = [moment for moment in timeline.log if not moment.needs_the_user]
    routine = [moment for moment in rest if moment.is_routine]
    parts = {"Needs you": [moment for moment in timeline.log if moment.needs_the_user]}
    if len(routine) > _MOST_ROUTINE_AMONG_THE_REST:
        parts["What stands out, newest first"] = [moment for moment in rest if not moment.is_routine]
        parts[f"Routine: {plural(len(routine), 'event')}"] = routine
    else:
        parts["Log, newest first"] = rest
    page = TimelinePage([], {})
    for title, moments in parts.items():
        if moments:
            page.lines.append(heading(title, width))
        times = [clock_time(each.time, timeline.times[-1]) for each in moments]
        time_width = max(map(len, times), default=0)
        for moment, time in zip(moments, times, strict=True):
            link = Link(timeline.session_of(moment.row).id, moment.row.id, moment.kind, moment.time)
            page.add(_log_entry(moment, time.rjust(time_width), width), link)
    return page if page.lines else TimelinePage([[("No alerts or endings so far.", "dim")]], {})


def _log_entry(moment: Moment, time: str, width: int) -> list[Line]:
    symbol, style = _icon(moment)
    lead: Line = [(f"{time} ", "dim"), (f"{symbol} ", style)]
    room = width - len(time) - 3
    text, least_name = moment.text, room // 2 if moment.is_routine else room
    name = fit_name(moment.row.name, max(room - len(text) - 1, least_name)) + " " if moment.names_agent else ""
    if moment.is_routine:
        return [[*lead, (name, ""), (text, "dim")]]
    (_, (start, _)), *rest = wrap(name + text, width, lead=(" " * (width - room), ""))
    return [[*lead, (start[: len(name)], "bold"), (start[len(name) :], "")], *rest]


def _icon(moment: Moment) -> Span:
    return _ICONS["limit" if moment.urgency == URGENCY["critical"] else moment.kind][0]
