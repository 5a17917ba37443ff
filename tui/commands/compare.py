"""`tokwatch compare`: runs side by side."""

import sys
from argparse import Namespace

from tokwatch.core.errors import UserError
from tokwatch.core.history.compare import Side, side_of
from tokwatch.core.history.runs import runs_in
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.once import read_once
from tokwatch.core.places import cache_folder
from tokwatch.core.read.cache import Cache
from tokwatch.core.read.store import Store
from tokwatch.core.settings import Settings
from tokwatch.core.words import clean
from tokwatch.tui.commands.common import as_file, open_catalog, settings_for, target_for
from tokwatch.tui.documents.compare import compare_document
from tokwatch.tui.output import print_json, print_lines, terminal_width
from tokwatch.tui.text.compare import compare_page
from tokwatch.tui.text.header import flaws


def run(arguments: Namespace) -> None:
    if len(arguments.runs) < 2:
        raise UserError("compare needs at least two runs, such as: tokwatch compare 3f2a 9c41")
    settings, catalog = settings_for(arguments), open_catalog(arguments)
    sides = [_side(argument, catalog, settings) for argument in arguments.runs]
    if arguments.json:
        print_json(compare_document(sides))
    else:
        print_lines(compare_page(sides, terminal_width()))


def _side(argument: str, catalog: Catalog, settings: Settings) -> Side:
    with as_file(argument) as path:
        target = target_for(path, catalog)
        targets, notes = runs_in(target.folder, catalog) if target.folder else ([target], [])
        runs = []
        for target in targets:
            store = Store(Cache(cache_folder()) if path == argument else None, parallel=True)
            snapshot = read_once(catalog, target, settings, store)
            run, name = snapshot.sessions[0], (target.file or target.session) if path == argument else argument
            notes += [f"{name}: {flaw}" for flaw in flaws(snapshot)]
            if run.unreadable_replies:
                notes.append(
                    f"{name}: some replies have no readable usage, so its figures are too low; update tokwatch"
                )
            if run.totals.tokens:
                runs.append(run)
            else:
                notes.append(f"{name} holds no calls of its own")
    if not runs:
        raise UserError(notes[0] if notes else f"{argument} holds no calls to compare")
    for note in notes:
        print(f"tokwatch: {clean(note, 2000)}", file=sys.stderr)
    return side_of(clean(argument, 1000), runs)
