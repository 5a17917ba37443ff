"""`tokwatch`: the live monitor."""

import gc
import os
import signal
import sys
from argparse import Namespace
from contextlib import nullcontext

from tokwatch.core.errors import UserError
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.live.runner import Runner
from tokwatch.core.places import cache_folder
from tokwatch.core.report.daily import storing_daily
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.words import SECOND
from tokwatch.tui.commands.common import named_folders, open_catalog, settings_for, target_for

PATIENCE = 5 * SECOND


def run(arguments: Namespace) -> None:
    if not has_terminal() or arguments.session == "-":
        from tokwatch.tui.commands import show

        show.run(arguments)
        return
    settings, catalog = settings_for(arguments), open_catalog(arguments)
    if not arguments.harness and not named_folders(arguments):
        catalog.sources.await_others()
    target = target_for(arguments.session, catalog, arguments.all)
    monitor = Monitor(catalog, target, settings, Store(catalog.sources, Cache(cache_folder())), patience=PATIENCE)
    with storing_daily(catalog.sources.homes if settings.history else []):
        run_app(monitor, arguments.by_task)


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def run_app(monitor: Monitor, by_task: bool = False, is_demo: bool = False) -> None:
    gc.disable()  # collecting during start-up only costs time; the app turns it on again
    for name in ("COLUMNS", "LINES"):  # Textual would trust these over the pane's real size
        os.environ.pop(name, None)
    runner = Runner(monitor)
    from tokwatch.tui.app.app import TokwatchApp

    terminal = None
    if sys.platform != "win32":
        from tokwatch.tui.app.terminal import Terminal

        terminal = Terminal()
    app = TokwatchApp(runner, by_task, terminal, is_demo)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: app.leave())
    try:
        with terminal.taken(app.leave) if terminal else nullcontext():
            app.run()
    finally:
        runner.stop()
    if app.return_code:
        raise UserError("the monitor stopped on the error above, which is a fault in tokwatch")
