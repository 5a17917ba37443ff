"""`tokwatch compare`: runs side by side."""

import os
import sys
from argparse import Namespace

from tokwatch.core.errors import UserError
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target, target_of_file
from tokwatch.core.live.once import read_once
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.places import cache_folder
from tokwatch.core.report.compare import Side, side_of
from tokwatch.core.report.runs import files_in, sessions_in
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.words import clean
from tokwatch.tui.commands.common import as_file, open_catalog, settings_for, target_for
from tokwatch.tui.documents.compare import compare_document
from tokwatch.tui.output import print_json, print_lines, terminal_width
from tokwatch.tui.text.compare import compare_page
from tokwatch.tui.text.header import flaws


def run(arguments: Namespace) -> None:
    if len(arguments.runs) < 2:
        raise UserError("compare needs at least two runs, such as: tokwatch compare 3f2a 9c41")
    settings = settings_for(arguments)
    sides = [_side(argument, open_catalog(arguments), settings) for argument in arguments.runs]
    if arguments.json:
        print_json(compare_document(sides))
    else:
        print_lines(compare_page(sides, terminal_width()))


def _side(argument: str, catalog: Catalog, settings: Settings) -> Side:
    runs: list[SessionView] = []
    notes: list[str] = []

    def add_run(target: Target, name: str, is_cached: bool = True) -> None:
        store = Store(catalog.sources, Cache(cache_folder()) if is_cached else None, parallel=True)
        snapshot = read_once(catalog, target, settings, store, reads_other_sessions=False)
        run = snapshot.sessions[0]
        if run.unreadable_replies:
            notes.append(f"{name}: some replies have no readable usage, so its figures are too low; update tokwatch")
        elif not run.totals.tokens:  # other programs' logs have a `message` or a `result` too
            raise UserError(f"{name} holds no calls of its own")
        notes.extend(f"{name}: {flaw}" for flaw in flaws(snapshot))
        is_known = any((run.id, run.totals) == (other.id, other.totals) for other in runs)  # by a subagent's file
        if run.totals.tokens and not is_known:
            runs.append(run)

    with as_file(argument) as path:
        target = target_for(path, catalog)
        sessions = sessions_in(target.folder, catalog) if target.folder else []
        if not target.folder:
            add_run(target, argument, is_cached=path == argument)
    for file in files_in(target.folder, catalog) if target.folder else ():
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
    return side_of(clean(argument, 1000), runs)
