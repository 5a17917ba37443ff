"""Runs side by side, as text."""

import re
import sys
from collections import Counter
from collections.abc import Callable

from tokwatch.core.report.compare import Side, ratio
from tokwatch.core.words import amount, dollars, plural
from tokwatch.tui.text.grid import Column, grid
from tokwatch.tui.text.spans import BLANK, Line, clip, line_width, wrap
from tokwatch.tui.text.table import short_model


def _count(count: float) -> str:
    return f"{count:,.10g}"


def _time(seconds: float) -> str:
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
    "seconds": ("time", _time),
    "calls": ("calls", _count),
    "subagents": ("subagents", _count),
    "subagent_tokens": ("  their tokens", amount),
    "delegation_multiple": ("  all ÷ controller", "{:.1f}".format),
    "startup_context": ("start-up context", amount),
    "subagent_startup_context": ("  a subagent's", amount),
    "startup_overhead": ("  paid again", amount),
}


def compare_page(sides: list[Side], width: int) -> list[Line]:
    """Where their names do not fit, the sides get letters. Those that still do not fit go on in another table."""
    names = titles = _short_names([side.name for side in sides])
    if line_width(_table(sides, titles, sides[0])[0]) > width:
        titles = [chr(ord("A") + number) if number < 26 else str(number + 1) for number in range(len(sides))]
        names = [f"{title} ({name})" for title, name in zip(titles, names, strict=True)]
    lines: list[Line] = []
    start = 0
    while start < len(sides):
        for stop in range(len(sides), start, -1):
            table = _table(sides[start:stop], titles[start:stop], sides[0])
            if line_width(table[0]) <= width:
                break
        lines += [*(clip(line, width) for line in table), BLANK]
        start = stop
    names_clients = len({traits for side in sides for traits in side.clients}) > 1
    for name, side in zip(names, sides, strict=True):
        agents = f"; subagents on {_models(side.subagent_models, len(side.runs))}" if side.subagent_models else ""
        client = " and ".join(traits.name for traits in side.clients) + ", " if names_clients else ""
        lines += wrap(f"{name}: {client}controller on {_models(side.controller_models, len(side.runs))}{agents}", width)
    if any(len(side.runs) > 1 for side in sides):
        lines += wrap("Figures are medians over the runs; below them, the least and the most.", width, "dim")
    return lines


def _table(sides: list[Side], names: list[str], first: Side) -> list[Line]:
    columns = [Column("", True)] + [column for name in names for column in (Column(name), Column("", style="bold"))]
    rows = []
    several = any(len(side.runs) > 1 for side in sides)
    if several:
        rows.append(["", *(cell for side in sides for cell in (plural(len(side.runs), "run"), ""))])
    for measure, (title, written) in _ROWS.items():
        row, spread = [title], [""]
        for side in sides:
            figure, times = side.measures[measure], ratio(side, first, measure)
            row += [
                written(figure.median) if figure else "n/a",
                "" if times is None or side is first else _times(times),
            ]
            spread += [f"{written(figure.least)}–{written(figure.most)}" if figure and len(side.runs) > 1 else "", ""]
        rows += [row, spread] if several and measure in ("tokens", "cost_usd", "seconds") else [row]
    lines = grid(columns, rows, sys.maxsize)
    return lines[:1] + [
        line if row[0] else [(text, "dim") for text, _ in line] for row, line in zip(rows, lines[1:], strict=True)
    ]


def _times(times: float) -> str:
    return f"{times:.2f}×" if times < 9.995 else f"{times:,.0f}×"


def _models(counts: Counter[tuple[str, str]], runs: int) -> str:
    named = [
        f"{short_model(model)} {effort}".strip() + (f" ({count})" if count > runs or len(counts) > 1 else "")
        for (model, effort), count in counts.most_common()
    ]
    return ", ".join(named) or "no model"


def _short_names(names: list[str]) -> list[str]:
    """Without the folder that they share."""
    paths = [re.split(r"[/\\]", name.rstrip("/\\").removesuffix(".jsonl")) for name in names]
    while min(map(len, paths)) > 1 and len({path[0] for path in paths}) == 1:
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]
