"""`tokwatch show`: the tree, once."""

import gc
from argparse import Namespace

from tokwatch.core.archive.sweep_start import sweep_homes
from tokwatch.core.live.once import read_once
from tokwatch.tui.commands.common import named_folders, open_catalog, open_target, settings_for, warn_of_unreadable
from tokwatch.tui.output import print_json, print_lines, progress_bar, terminal_width


def run(arguments: Namespace) -> None:
    gc.disable()  # a short run that makes many objects and no cycles
    settings, catalog = settings_for(arguments), open_catalog(arguments)
    with open_target(arguments.session, catalog, arguments.all) as (target, store):
        with progress_bar() as progress:
            snapshot = read_once(catalog, target, settings, store, progress, with_elsewhere=arguments.json)
        if settings.history and store.cache and not named_folders(arguments):  # that may be anyone's folder
            sweep_homes(catalog.sources.homes)
        if arguments.json:
            from tokwatch.tui.documents.show import show_document

            print_json(show_document(snapshot, catalog.sources))
        elif not snapshot.sessions:
            print("No session is live.")
            warn_of_unreadable(snapshot.unreadable)
        else:
            from tokwatch.tui.text.monitor.outline import TreeOptions
            from tokwatch.tui.text.monitor.tree import result_lines, tree_lines

            width = terminal_width()
            tree = tree_lines(snapshot, width, TreeOptions(by_task=arguments.by_task))
            print_lines(tree + result_lines(snapshot, catalog.sources, width))
