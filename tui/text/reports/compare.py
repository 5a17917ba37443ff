"""Runs or periods side by side, as text."""

import re
import sys
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

from tokwatch.core.report.compare import PeriodSide, RunSide
from tokwatch.core.words import SECOND, amount, dollars, plural
from tokwatch.tui.text.kit.grid import Column, grid
from tokwatch.tui.text.kit.spans import BLANK, Line, clip, line_width, plain, wrap
from tokwatch.tui.text.monitor.table import short_model
from tokwatch.tui.text.reports.report import unit_cost


def _count_text(count: float) -> str:
    return f"{count:,.10g}"


def _duration_text(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    )


_ROWS: dict[str, tuple[str, Callable[[float], str]]] = {
    "tokens": ("tokens", amount),
    "cache_read": ("  cache read", amount),
    "cache_write": ("  cache write", amount),
    "input": ("  plain input", amount),
    "output": ("  output", amount),
    "cost_usd": ("≈cost", dollars),
    "seconds": ("time", _duration_text),
    "calls": ("calls", _count_text),
    "subagents": ("subagents", _count_text),
    "subagent_tokens": ("  their tokens", amount),
    "delegation_multiple": ("  all ÷ controller", "{:.1f}".format),
    "startup_context": ("start-up context", amount),
    "subagent_startup_context": ("  a subagent's", amount),
    "startup_overhead": ("  paid again", amount),
}


_PERIOD_ROWS = {
    "Per turn": {"tokens_per_turn": "tokens", "context_per_turn": "context", "cost_usd_per_turn": "≈cost"},
    "Per dispatch": {"tokens_per_dispatch": "tokens", "cost_usd_per_dispatch": "≈cost"},
    "Per 100 turns": {"cache_write_per_100_turns": "cache write", "rebuilds_per_100_turns": "rebuilds"},
    "Median agent": {"startup_context": "start-up"},
    "In total": {
        "tokens": "tokens",
        "cost_usd": "≈cost",
        "turns": "turns",
        "dispatches": "dispatches",
        "sessions": "sessions",
    },
}


def periods_page(sides: list[PeriodSide], width: int, now: int) -> list[Line]:
    lines, names = _fitted_tables(_period_rows(sides), [side.name for side in sides], width)
    for name, side in zip(names, sides, strict=True):
        end = "now" if side.period.end >= now else _date_text(side.period.end, is_end=True)
        dates = " to ".join(dict.fromkeys((_date_text(side.period.start, is_end=False), end)))
        lines += wrap(f"{name}: {dates}", width, "dim")
        if unpriced := side.totals.unpriced_calls:
            lines += wrap(f"Its dollars leave out {plural(unpriced, 'call')} with no known price.", width, "warning")
    return lines


def _period_rows(sides: list[PeriodSide]) -> list[list[str]]:
    rows, first = [], sides[0]
    for group, titles in _PERIOD_ROWS.items():
        rows.append([group] + [""] * (2 * len(sides)))
        for measure, title in titles.items():
            row = [f"  {title}"]
            for side in sides:
                row += [_period_figure(side, measure), "" if side is first else _ratio_text(side.ratio(first, measure))]
            rows.append(row)
    return rows


def _period_figure(side: PeriodSide, measure: str) -> str:
    figure = side.measures[measure]
    if figure is None:
        return "n/a"
    if measure.startswith("cost_usd"):
        return unit_cost(figure, side.totals)
    if measure == "rebuilds_per_100_turns":
        return f"{figure:.2f}"
    return _count_text(figure) if measure in ("turns", "dispatches", "sessions") else amount(figure)


def _date_text(time: int, is_end: bool) -> str:
    """Formats a period's start or end as a date, with any time of day. An end at midnight shows as the day before."""
    moment = datetime.fromtimestamp(time / SECOND)
    if moment.hour or moment.minute:
        return f"{moment.day} {moment:%b %Y %H:%M}"
    day = moment - timedelta(days=1) if is_end else moment
    return f"{day.day} {day:%b %Y}"


def _fitted_tables(rows: list[list[str]], names: list[str], width: int) -> tuple[list[Line], list[str]]:
    """Lays out the comparison table. If it is too wide, letters replace the names, and then it is split into several.

    Returns the lines, and a label for each compared run or period to use in the notes below.
    """

    def table(start: int, stop: int) -> list[Line]:
        pairs = [column for title in titles[start:stop] for column in (Column(title), Column("", style="bold"))]
        cells = [[row[0], *row[1 + 2 * start : 1 + 2 * stop]] for row in rows]
        head, *body = grid([Column("", True), *pairs], cells, sys.maxsize)
        return [head, *(line if row[0] else [(plain(line), "dim")] for row, line in zip(rows, body, strict=True))]

    titles, lines, start = names, list[Line](), 0
    if line_width(table(0, len(names))[0]) > width:
        titles = [chr(ord("A") + number) if number < 26 else str(number + 1) for number in range(len(names))]
        names = [f"{title} ({name})" for title, name in zip(titles, names, strict=True)]
    for stop in range(1, len(names) + 1):
        if stop == len(names) or line_width(table(start, stop + 1)[0]) > width:
            lines += [*(clip(line, width) for line in table(start, stop)), BLANK]
            start = stop
    return lines, names


def compare_page(sides: list[RunSide], width: int) -> list[Line]:
    lines, names = _fitted_tables(_run_rows(sides), _short_names([side.name for side in sides]), width)
    names_clients = len({traits for side in sides for traits in side.clients}) > 1
    for name, side in zip(names, sides, strict=True):
        agents = f"; subagents on {_models(side.subagent_models, len(side.runs))}" if side.subagent_models else ""
        client = " and ".join(traits.name for traits in side.clients) + ", " if names_clients else ""
        lines += wrap(f"{name}: {client}controller on {_models(side.controller_models, len(side.runs))}{agents}", width)
    if any(len(side.runs) > 1 for side in sides):
        lines += wrap("Figures are medians over the runs; below them, the least and the most.", width, "dim")
    return lines


def _run_rows(sides: list[RunSide]) -> list[list[str]]:
    rows, first = [], sides[0]
    several = any(len(side.runs) > 1 for side in sides)
    if several:
        rows.append(["", *(cell for side in sides for cell in (plural(len(side.runs), "run"), ""))])
    for measure, (title, written) in _ROWS.items():
        row, spread = [title], [""]
        for side in sides:
            figure, times = side.measures[measure], side.ratio(first, measure)
            row += [written(figure.median) if figure else "n/a", "" if side is first else _ratio_text(times)]
            spread += [f"{written(figure.least)}–{written(figure.most)}" if figure and len(side.runs) > 1 else "", ""]
        rows += [row, spread] if several and measure in ("tokens", "cost_usd", "seconds") else [row]
    return rows


def _ratio_text(times: float | None) -> str:
    return "" if times is None else f"{times:.2f}×" if times < 9.995 else f"{times:,.0f}×"


def _models(counts: Counter[tuple[str, str]], runs: int) -> str:
    named = [
        f"{short_model(model)} {effort}".strip() + (f" ({count})" if count > runs or len(counts) > 1 else "")
        for (model, effort), count in counts.most_common()
    ]
    return ", ".join(named) or "no model"


def _short_names(names: list[str]) -> list[str]:
    """The paths without the leading folders that they all share."""
    paths = [re.split(r"[/\\]", name.rstrip("/\\").removesuffix(".jsonl")) for name in names]
    while min(map(len, paths)) > 1 and len({path[0] for path in paths}) == 1:
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]
