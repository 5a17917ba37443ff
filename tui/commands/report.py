"""`tokwatch report`: where the tokens went."""

import gc
import os
import sys
from argparse import Namespace

from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.selection import Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.errors import UserError
from tokwatch.core.places import cache_folder
from tokwatch.core.report.findings import findings_of
from tokwatch.core.report.subtotals import subtotals_by
from tokwatch.core.settings import Settings
from tokwatch.core.sources.clients import CLIENTS
from tokwatch.core.sources.known import Sources, default_homes
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.history.file import History, home_key
from tokwatch.core.store.store import Progress
from tokwatch.core.words import local_time, wall_clock
from tokwatch.tui.commands.common import homes_of, move_linked_history, named_folders, settings_for
from tokwatch.tui.output import print_json, print_lines, progress_bar, terminal_width

_WIDEST = 110


def run(arguments: Namespace) -> None:
    gc.disable()  # a short run that makes many objects and no cycles
    settings, now = settings_for(arguments), wall_clock()
    selection, prices = selection_of(arguments, now), Prices(settings.prices)
    by, runaways = arguments.by, None
    with progress_bar() as progress:
        archive = open_archive(arguments, settings, now, progress)
        if arguments.runaways:
            from tokwatch.core.report.runaways import runaways_in

            runaways = runaways_in(archive, selection, prices, settings.alerts)
        windows = None
        if by == "window":
            from tokwatch.core.report.windows import by_window

            windows = by_window(archive, selection, prices, now)
        subtotals = subtotals_by(archive, selection, by, prices) if by and not windows else []
        has_calls = windows is None or windows.totals.calls > 0  # a window may have been used only elsewhere
        needs_findings = has_calls and (arguments.json or not (by or arguments.csv or arguments.runaways))
        findings = findings_of(archive, selection, prices, settings.alerts) if needs_findings else None
        groups = archive.calls_by_group(selection) if arguments.csv and not (by or arguments.runaways) else iter(())
    unreadable, problems = archive.unreadable, archive.history_problems
    if arguments.anonymous:
        from tokwatch.core.report.anonymous import Anonymiser

        hide = Anonymiser()
        findings = hide.findings(findings) if findings else None
        runaways = runaways and list(map(hide.runaway, runaways))
        windows = hide.windows(windows) if windows else None
        subtotals = [hide.subtotal(by, subtotal) for subtotal in subtotals]
        groups = ((time, hide.calls(selected)) for time, selected in groups)
        unreadable, problems = hide.unreadable(unreadable), hide.history_problems(problems)
    if arguments.json:
        from tokwatch.tui.documents.report import report_document, runaway_document, subtotal_document, window_documents

        listed = window_documents(windows) if windows else [subtotal_document(subtotal) for subtotal in subtotals]
        document = report_document(findings, by, listed)
        print_json(document if runaways is None else document | {"runaways": list(map(runaway_document, runaways))})
        return
    from tokwatch.tui.text.kit.blocks import Sentence, as_lines, as_markdown
    from tokwatch.tui.text.reports.report import missing_data_warnings, report_blocks, runaway_blocks, subtotal_blocks

    notes = missing_data_warnings(archive.flaws, unreadable, problems)
    if windows:
        from tokwatch.tui.text.reports.windows import window_blocks, window_notes

        notes += window_notes(windows)
    if arguments.csv:
        from tokwatch.tui.documents.spreadsheet import write_calls, write_runaways, write_subtotals, write_windows

        names_clients = len({home.harness for home in archive.homes}) > 1
        if windows:
            write_windows(windows, names_clients)
        elif runaways is not None:
            write_runaways(runaways)
        elif by:
            write_subtotals(by, subtotals, names_clients)
        else:
            write_calls(groups, prices, names_clients)
        for note in notes:
            print(f"tokwatch: {note}", file=sys.stderr)
        return
    if findings:
        blocks = report_blocks(findings, arguments.full, _filter_flags(arguments))
    elif runaways is not None:
        blocks = [*runaway_blocks(runaways, selection), *(Sentence(note, "warning") for note in notes)]
    else:
        blocks = window_blocks(windows, now) if windows else subtotal_blocks(by, subtotals)
        blocks += [Sentence(note, "warning") for note in notes]
    if arguments.markdown:
        sys.stdout.write(as_markdown(f"tokwatch report by {by}" if by else "tokwatch report", blocks))
    else:
        width = terminal_width() if subtotals else min(terminal_width(80), _WIDEST)
        print_lines(as_lines(blocks, width, every_column=arguments.full)[0])


def _filter_flags(arguments: Namespace) -> list[str]:
    """Returns the report's filter options, such as --since, as typed. With --anonymous, placeholders replace names."""
    given = [(f"--{name}", getattr(arguments, name), "") for name in ("since", "until", "harness")]
    given.append(("--project", arguments.project, "NAME"))
    given += [(f"--{name}-dir", folder, "DIR") for name in CLIENTS for folder in getattr(arguments, f"{name}_dir")]
    pairs = ((flag, (arguments.anonymous and stand_in) or value) for flag, value, stand_in in given if value)
    return [word for pair in pairs for word in pair]


def open_archive(arguments: Namespace, settings: Settings, now: int, progress: Progress) -> Archive:
    """Opens the archive of the clients' folders that the flags choose, with history unless it is switched off."""
    homes = homes_of(arguments)
    history = History() if settings.history else None
    if history:
        move_linked_history(history, arguments)
    if history and not named_folders(arguments) and not arguments.harness:  # a client's folder may have been removed
        homes += [home for home in default_homes() if home not in homes and history.has_home(home_key(*home))]
    for home in homes if named_folders(arguments) and len(homes) > 1 else ():
        if not os.path.exists(home.folder) and not (history and history.has_home(home_key(*home))):
            raise UserError(f"{home.folder} does not exist")
    return Archive(Sources(homes), Cache(cache_folder()), history, now, progress, parallel=True)


def selection_of(arguments: Namespace, now: int) -> Selection:
    selection = Selection(project=arguments.project or "")
    if arguments.since is None and arguments.until is None:
        return selection
    from tokwatch.core.dates import parse_moment, parse_range

    if arguments.until is None:
        return selection._replace(since=parse_moment(arguments.since, now, is_end=False))
    if arguments.since is None:
        return selection._replace(until=parse_moment(arguments.until, now, is_end=True))
    since, until = parse_range(arguments.since, arguments.until, now)
    if since >= until:
        raise UserError(f"the period is empty: it runs from {local_time(since)} to {local_time(until)}")
    return selection._replace(since=since, until=until)
