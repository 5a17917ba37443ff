"""`tokwatch compare`: runs or periods side by side."""

import gc
import os
import sys
from argparse import Namespace
from contextlib import suppress

from tokwatch.core.archive.archive import NoCalls
from tokwatch.core.archive.selection import Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.dates import Period
from tokwatch.core.errors import UserError
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target, target_of_file
from tokwatch.core.live.once import read_once
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.report.compare import (
    RunSide,
    period_of,
    refuse_empty_period,
    run_files_in,
    sessions_in,
    summarise_period,
    summarise_runs,
)
from tokwatch.core.report.findings import findings_of
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.store import Store
from tokwatch.core.words import clean, wall_clock
from tokwatch.tui.commands.common import homes_of, open_catalog, open_target, settings_for, target_for
from tokwatch.tui.commands.report import open_archive
from tokwatch.tui.documents.compare import compare_document, periods_document
from tokwatch.tui.output import print_json, print_lines, progress_bar, terminal_width
from tokwatch.tui.text.monitor.header import missing_data_notes
from tokwatch.tui.text.reports.compare import compare_page, periods_page
from tokwatch.tui.text.reports.report import missing_data_warnings


def run(arguments: Namespace) -> None:
    if len(arguments.runs) < 2:
        raise UserError("compare needs at least two runs or periods, such as: tokwatch compare 'last week' 'this week'")
    settings, now = settings_for(arguments), wall_clock()
    if periods := _parse_periods(arguments, now):
        _compare_periods(arguments, periods, settings, now)
        return
    if arguments.project:
        raise UserError("--project narrows periods, not runs; name the runs that you want")
    sides = [_read_side(argument, open_catalog(arguments), settings) for argument in arguments.runs]
    if arguments.json:
        print_json(compare_document(sides))
    else:
        print_lines(compare_page(sides, terminal_width()))


def _parse_periods(arguments: Namespace, now: int) -> list[Period]:
    """The periods that the arguments name, or none if they name runs. A file, folder or session wins over a period."""
    catalog = Catalog(Sources(homes_of(arguments)))
    periods: dict[str, Period] = {}
    for typed in arguments.runs:
        with suppress(UserError):
            if (period := period_of(typed, now)) and not _is_run(typed, catalog):
                periods[typed] = period
    for typed in arguments.runs if periods else ():
        if typed not in periods and _is_run(typed, catalog):
            raise UserError(
                f"{next(iter(periods))!r} is a period, but {typed!r} is a session, file or folder; "
                "compare periods with periods, or runs with runs"
            )
        refuse_empty_period(typed, period_of(typed, now))  # it also says what is wrong with one that is neither
    return [periods[typed] for typed in arguments.runs if periods]


def _is_run(typed: str, catalog: Catalog) -> bool:
    if typed == "-" or os.path.exists(typed):
        return True
    try:
        return bool(target_for(typed, catalog).session)
    except UserError:
        return False


def _compare_periods(arguments: Namespace, periods: list[Period], settings: Settings, now: int) -> None:
    gc.disable()  # a short run that makes many objects and no cycles
    prices, sides = Prices(settings.prices), []
    notes: list[str] = []
    with progress_bar() as progress:
        archive = open_archive(arguments, settings, now, progress)
        for typed, period in zip(arguments.runs, periods, strict=True):
            selection = Selection(period.start, period.end, arguments.project or "")
            try:
                findings = findings_of(archive, selection, prices, settings.alerts)
            except NoCalls as error:
                raise UserError(f"nothing to compare in {typed!r}: {error}") from error
            sides.append(summarise_period(clean(typed), period, findings))
            notes += missing_data_warnings(findings.flaws, findings.unreadable, findings.history_problems)
    for note in dict.fromkeys(notes):
        print(f"tokwatch: {note}", file=sys.stderr)
    if arguments.json:
        print_json(periods_document(sides))
    else:
        print_lines(periods_page(sides, terminal_width(), now))


def _read_side(argument: str, catalog: Catalog, settings: Settings) -> RunSide:
    """Reads the runs that one argument names, as one side of the comparison. Warns of any with incomplete data."""
    runs: list[SessionView] = []
    notes: list[str] = []

    def add_run(target: Target, name: str) -> None:
        snapshot = read_once(catalog, target, settings, Store(catalog.sources, store.cache), reads_other_sessions=False)
        run = snapshot.sessions[0]
        if run.unreadable_replies:
            notes.append(f"{name}: some replies have no readable usage, so its figures are too low; update tokwatch")
        elif not run.totals.tokens:  # other programs' logs have a `message` or a `result` too
            raise UserError(f"{name} holds no calls of its own")
        notes.extend(f"{name}: {flaw}" for flaw in missing_data_notes(snapshot))
        is_known = any((run.id, run.totals) == (other.id, other.totals) for other in runs)  # by a subagent's file
        if run.totals.tokens and not is_known:
            runs.append(run)

    with open_target(argument, catalog) as (target, store):
        sessions = sessions_in(target.folder, catalog) if target.folder else []
        if not target.folder:
            add_run(target, argument)
    for file in run_files_in(target.folder, catalog) if target.folder else ():
        try:
            add_run(target_of_file(file, catalog), file)
        except UserError as error:
            if file.endswith(".jsonl") or not os.access(file, os.R_OK):
                notes.append(str(error))
    if sessions and not runs:
        catalog = Catalog(Sources(catalog.sources.homes))  # another program's log may have named one of them
        notes.clear()
        for session in sessions:
            try:
                add_run(Target(session), session)
            except UserError as error:
                notes.append(str(error))
    if not runs:
        raise UserError(notes[0] if notes else f"{argument} holds no transcript or stream-json log")
    for note in notes:
        print(f"tokwatch: {clean(note, 2000)}", file=sys.stderr)
    return summarise_runs(clean(argument, 1000), runs)
