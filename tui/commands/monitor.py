"""`tokwatch`: the live monitor."""

import gc
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from tokwatch.core.archive.sweep_start import sweep_homes
from tokwatch.core.errors import UserError
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.live.runner import Runner
from tokwatch.core.places import cache_folder
from tokwatch.core.sources.known import Home
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.words import SECOND
from tokwatch.tui.commands.common import named_folders, open_catalog, settings_for, target_for

PATIENCE = 5 * SECOND
_FIRST_SWEEP_SECONDS = 3  # so that the first screen has the machine to itself
_SWEEP_CHECK_SECONDS = 600


def run(arguments: Namespace) -> None:
    if not has_terminal() or arguments.session == "-":
        from tokwatch.tui.commands import show

        show.run(arguments)
        return
    settings, catalog = settings_for(arguments), open_catalog(arguments)
    if not arguments.harness and not named_folders(arguments):
        catalog.sources.watch_for_new_clients()
    target = target_for(arguments.session, catalog, arguments.all)
    monitor = Monitor(catalog, target, settings, Store(catalog.sources, Cache(cache_folder())), patience=PATIENCE)
    with _saving_history(catalog.sources.homes) if settings.history else nullcontext():
        run_app(monitor, arguments.by_task)


@contextmanager
def _saving_history(homes: list[Home]) -> Iterator[None]:
    """A context that saves sessions to history in the background whenever that is due, and once more on exit."""
    leaving = threading.Event()

    def sweep_when_due() -> None:
        pause = _FIRST_SWEEP_SECONDS
        while not leaving.wait(pause):
            sweep_homes(homes)
            pause = _SWEEP_CHECK_SECONDS

    threading.Thread(target=sweep_when_due, name="history", daemon=True).start()
    try:
        yield
    finally:
        leaving.set()
        sweep_homes(homes, is_leaving=True)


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
        signal.signal(number, lambda *_: app.quit_safely())
    try:
        with terminal.attached(app.quit_safely) if terminal else nullcontext():
            app.run()
    finally:
        runner.stop()
    if app.return_code:
        raise UserError("the monitor stopped on the error above, which is a fault in tokwatch")
