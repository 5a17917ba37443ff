"""What `report --csv` prints."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from tokwatch.core.claude.layout import project_name
from tokwatch.core.history.groups import Group
from tokwatch.core.history.selection import Stretch
from tokwatch.core.read.calls import CONTEXT, TIME
from tokwatch.core.tree.prices import Prices
from tokwatch.core.tree.totals import Totals
from tokwatch.core.words import iso_time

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


def write_calls(stretches: list[Stretch], prices: Prices) -> None:
    rows = [row for stretch in stretches for row in _rows(stretch, prices)]
    _write((*_ABOUT_A_CALL, *_FIGURES), sorted(rows, key=itemgetter(0, 2, 3)))


def write_groups(by: str, groups: list[Group]) -> None:
    rows = ((_inert(group.key), _inert(group.label), group.totals.calls, *_figures(group.totals)) for group in groups)
    _write((by, "label", "calls", *_FIGURES), rows)


def _rows(stretch: Stretch, prices: Prices) -> Iterator[tuple[object, ...]]:
    agent, kind = stretch.agent, "turn" if stretch.are_turns else "compaction"
    for label, run in stretch.calls.runs():
        project = project_name(stretch.session.cwd)
        about = tuple(
            map(
                _inert,
                (project, stretch.made_in, agent.id, agent.name, agent.agent_type, kind, label.model, label.effort),
            )
        )
        for time, context, totals in zip(run.column(TIME), run.column(CONTEXT), prices.each(run), strict=True):
            yield iso_time(time) or "", *about, context, *_figures(totals)


def _figures(totals: Totals) -> tuple[object, ...]:
    cost = totals.cost
    return totals.input, totals.cache_write, totals.cache_read, totals.output, "" if cost is None else f"{cost:.8f}"


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. Where it splits on semicolons, each starts a cell."""
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])", r"\1'", text)


def _write(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(titles)
    writer.writerows(rows)
