"""What `report --csv` prints."""

import csv
import io
import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from tokwatch.core.archive.selection import AgentCalls, SelectedCalls
from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.calls import CONTEXT, TIME
from tokwatch.core.model.totals import Totals
from tokwatch.core.projects import project_name
from tokwatch.core.report.runaways import PastRunaway
from tokwatch.core.report.subtotals import Subtotal
from tokwatch.core.report.windows import WindowReport
from tokwatch.core.words import iso_time
from tokwatch.tui.documents.report import WINDOW_FIELDS, window_documents

_FIGURES = ("input", "cache_write", "cache_read", "output", "cost_usd")
_ABOUT_A_CALL = ("time", "project", "session_id", "agent_id", "description", "type", "kind", "model", "effort")


def write_calls(groups: Iterable[tuple[int, SelectedCalls]], prices: Prices, names_clients: bool) -> None:
    _write_csv((*_ABOUT_A_CALL, "context", *_FIGURES), _rows_by_time(groups, prices), names_clients)


def _rows_by_time(groups: Iterable[tuple[int, SelectedCalls]], prices: Prices) -> Iterator[tuple[object, ...]]:
    """Yields a CSV row per call, oldest first. A row is buffered only while a later group could have earlier calls."""
    held: list[tuple[Any, ...]] = []
    for first_call, selected in groups:
        ready = bisect_left(held, iso_time(first_call) or "", key=itemgetter(0))
        yield from held[:ready]
        held[:ready] = []
        held += [row for spent in selected.by_agent for row in _call_rows(spent, prices)]
        held.sort(key=itemgetter(0, 2, 3))
    yield from held


def write_subtotals(by: str, subtotals: list[Subtotal], names_clients: bool) -> None:
    rows = ((*_subtotal_cells(subtotal), subtotal.harness) for subtotal in subtotals)
    _write_csv((by, "label", "calls", *_FIGURES), rows, names_clients and by == "session")


def write_windows(report: WindowReport, names_clients: bool) -> None:
    subtotals = [window.subtotal for window in report.windows] + ([report.outside] if report.has_outside_use else [])
    rows = []
    for subtotal, document in zip(subtotals, window_documents(report), strict=True):
        heaviest = document["heaviest"][0] if document["heaviest"] else {}
        more = [*(document[field] for field in WINDOW_FIELDS), heaviest.get("description"), heaviest.get("points")]
        rows.append([*_subtotal_cells(subtotal), *(_defused(cell) if isinstance(cell, str) else cell for cell in more)])
        rows[-1].append(document["harness"])
    titles = ("window", "label", "calls", *_FIGURES, *WINDOW_FIELDS, "heaviest", "heaviest_points")
    _write_csv(titles, rows, names_clients)


def write_runaways(runaways: list[PastRunaway]) -> None:
    rows = (
        (iso_time(each.start), each.rule, *map(_defused, (session.id, each.agent, name)), *_cells(each.spent), "")
        for session, name, each in runaways
    )
    _write_csv(("start", "rule", "session", "agent", "description", *_FIGURES), rows, names_clients=False)


def _subtotal_cells(subtotal: Subtotal) -> tuple[object, ...]:
    return _defused(subtotal.key), _defused(subtotal.label), subtotal.totals.calls, *_cells(subtotal.totals)


def _call_rows(spent: AgentCalls, prices: Prices) -> Iterator[tuple[object, ...]]:
    agent = spent.agent
    names = project_name(spent.session.folder), spent.made_in, agent.id, agent.name, agent.agent_type
    for label, run in spent.calls.runs():
        about = [_defused(text) for text in (*names, label.kind, label.model, label.effort)]
        for time, context, totals in zip(run.column(TIME), run.column(CONTEXT), prices.each(run), strict=True):
            yield iso_time(time) or "", *about, context, *_cells(totals), spent.session.harness


def _cells(totals: Totals) -> tuple[object, ...]:
    cost = totals.cost
    return totals.input, totals.cache_write, totals.cache_read, totals.output, "" if cost is None else f"{cost:.8f}"


def _defused(text: str) -> str:
    """Puts ' before text that a spreadsheet would run as a formula. Also after a ;, where some programs split cells."""
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])", r"\1'", text)


def _write_csv(titles: Sequence[str], rows: Iterable[Sequence[object]], names_clients: bool) -> None:
    """Prints CSV. Each row's last cell names its client, and is dropped unless `names_clients` is set."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow((*titles, "harness") if names_clients else titles)
    writer.writerows(rows if names_clients else (row[:-1] for row in rows))
