"""What `report --csv` prints."""

import csv
import io
import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from tokwatch.core.archive.selection import Selected, Stretch
from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.calls import CONTEXT, TIME
from tokwatch.core.model.totals import Totals
from tokwatch.core.projects import project_name
from tokwatch.core.report.groups import Group
from tokwatch.core.report.windows import WindowReport
from tokwatch.core.words import iso_time
from tokwatch.tui.documents.report import WINDOW_FIELDS, window_documents

_FIGURES = ("input", "cache_write", "cache_read", "output", "cost_usd")
_ABOUT_A_CALL = (
    "time",
    "project",
    "session_id",
    "agent_id",
    "description",
    "type",
    "kind",
    "model",
    "effort",
    "context",
)


def write_calls(families: Iterable[tuple[int, Selected]], prices: Prices, names_clients: bool) -> None:
    _write_with_harness((*_ABOUT_A_CALL, *_FIGURES), _in_order(families, prices), names_clients)


def _in_order(families: Iterable[tuple[int, Selected]], prices: Prices) -> Iterator[tuple[object, ...]]:
    """Holds back only the rows that a family still to come could precede."""
    held: list[tuple[Any, ...]] = []
    for first_call, selected in families:
        ready = bisect_left(held, iso_time(first_call) or "", key=itemgetter(0))
        yield from held[:ready]
        held[:ready] = []
        held += [row for stretch in selected.stretches for row in _rows(stretch, prices)]
        held.sort(key=itemgetter(0, 2, 3))
    yield from held


def write_groups(by: str, groups: list[Group], names_clients: bool) -> None:
    rows = ((*_group_cells(group), group.harness) for group in groups)
    _write_with_harness((by, "label", "calls", *_FIGURES), rows, names_clients and by == "session")


def write_windows(report: WindowReport, names_clients: bool) -> None:
    groups = [window.group for window in report.windows] + ([report.outside] if report.has_outside else [])
    rows = []
    for group, document in zip(groups, window_documents(report), strict=True):
        heaviest = document["heaviest"][0] if document["heaviest"] else {}
        more = [*(document[field] for field in WINDOW_FIELDS), heaviest.get("description"), heaviest.get("points")]
        rows.append([*_group_cells(group), *(_inert(cell) if isinstance(cell, str) else cell for cell in more)])
        rows[-1].append(document["harness"])
    titles = ("window", "label", "calls", *_FIGURES, *WINDOW_FIELDS, "heaviest", "heaviest_points")
    _write_with_harness(titles, rows, names_clients)


def _group_cells(group: Group) -> tuple[object, ...]:
    return _inert(group.key), _inert(group.label), group.totals.calls, *_figures(group.totals)


def _rows(stretch: Stretch, prices: Prices) -> Iterator[tuple[object, ...]]:
    agent = stretch.agent
    for label, run in stretch.calls.runs():
        project = project_name(stretch.session.folder)
        about = tuple(
            map(
                _inert,
                (
                    project,
                    stretch.made_in,
                    agent.id,
                    agent.name,
                    agent.agent_type,
                    label.kind,
                    label.model,
                    label.effort,
                ),
            )
        )
        for time, context, totals in zip(run.column(TIME), run.column(CONTEXT), prices.each(run), strict=True):
            yield iso_time(time) or "", *about, context, *_figures(totals), stretch.session.harness


def _figures(totals: Totals) -> tuple[object, ...]:
    cost = totals.cost
    return totals.input, totals.cache_write, totals.cache_read, totals.output, "" if cost is None else f"{cost:.8f}"


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. Where it splits on semicolons, each starts a cell."""
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])", r"\1'", text)


def _write_with_harness(titles: Sequence[str], rows: Iterable[Sequence[object]], names_clients: bool) -> None:
    """Each row ends with its harness, which is left out unless it is wanted."""
    if names_clients:
        _write((*titles, "harness"), rows)
    else:
        _write(titles, (row[:-1] for row in rows))


def _write(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(titles)
    writer.writerows(rows)
