"""`tokwatch report`: where the tokens went."""

import gc
import os
import sys
from argparse import Namespace
from operator import attrgetter

from tokwatch.core.errors import UserError
from tokwatch.core.history.archive import Archive
from tokwatch.core.history.groups import grouped
from tokwatch.core.history.selection import Selection
from tokwatch.core.history.study import study_of
from tokwatch.core.places import cache_folder
from tokwatch.core.read.cache import Cache
from tokwatch.core.read.store import Store
from tokwatch.core.tree.prices import Prices
from tokwatch.core.words import wall_clock
from tokwatch.tui.commands.common import claude_dirs, settings_for
from tokwatch.tui.output import print_json, print_lines, progress_bar, terminal_width

_WIDEST = 110


def run(arguments: Namespace) -> None:
    gc.disable()  # a short run that makes many objects and no cycles
    settings, now, folders = settings_for(arguments), wall_clock(), claude_dirs(arguments)
    selection, prices = _selection(arguments, now), Prices(settings.prices)
    for folder in folders if len(folders) > 1 else ():
        if not os.path.isdir(folder):
            raise UserError(f"{folder} does not exist")
    by = arguments.by
    with progress_bar() as progress:
        archive = Archive(folders, Store(Cache(cache_folder()), parallel=True), now, progress)
        groups = grouped(archive, selection, by, prices) if by else []
        needs_study = arguments.json or not (by or arguments.csv)
        study = study_of(archive, selection, prices, settings.alerts) if needs_study else None
        families = archive.ask("", selection, attrgetter("stretches")) if arguments.csv and not by else []
    if study and arguments.json:
        from tokwatch.tui.documents.report import report_document

        print_json(report_document(study, by, groups))
        return
    from tokwatch.tui.text.report import flaw_notes, groups_page, report_page

    notes = flaw_notes(archive.flaws, archive.unreadable)
    if arguments.csv:
        from tokwatch.tui.documents.spreadsheet import write_calls, write_groups

        if by:
            write_groups(by, groups)
        else:
            write_calls([stretch for stretches in families for stretch in stretches], prices)
        for note in notes:
            print(f"tokwatch: {note}", file=sys.stderr)
    elif study:
        print_lines(report_page(study, min(terminal_width(80), _WIDEST))[0])
    else:
        print_lines(groups_page(by, groups, notes, terminal_width()))


def _selection(arguments: Namespace, now: int) -> Selection:
    selection = Selection(project=arguments.project or "")
    if arguments.since is None and arguments.until is None:
        return selection
    from tokwatch.core.history.dates import parse_moment  # dateutil is slow to import

    since = selection.since if arguments.since is None else parse_moment(arguments.since, now, is_end=False)
    until = selection.until if arguments.until is None else parse_moment(arguments.until, now, is_end=True)
    if since >= until:
        raise UserError(f"the period is empty: --since {arguments.since} is not before --until {arguments.until}")
    return selection._replace(since=since, until=until)
