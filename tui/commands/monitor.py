"""`tokwatch`: the live monitor."""

import gc
import os
import shutil
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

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
from tokwatch.tui.text.kit.spans import clip, plain, usable_size
from tokwatch.tui.text.monitor.main_page import MainPage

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
    app, leaving = None, threading.Event()

    def leave(*_: object) -> None:
        leaving.set()
        if app:
            app.quit_safely()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, leave)
    with ExitStack() as stack:
        stack.callback(runner.stop)
        terminal = None
        if sys.platform != "win32":
            from tokwatch.tui.app.terminal import Terminal

            terminal = Terminal()
            stack.enter_context(terminal.attached(_first_frame(runner, by_task), leave))
        from tokwatch.tui.app.app import TokwatchApp

        app = TokwatchApp(runner, by_task, terminal, is_demo)
        if not leaving.is_set():
            app.run()
    if app.return_code:
        raise UserError("the monitor stopped on the error above, which is a fault in tokwatch")


def _first_frame(runner: Runner, by_task: bool) -> list[str]:
    """The main screen as plain text, to show while Textual loads: that takes longer than all the rest of a launch."""
    width, height = shutil.get_terminal_size()
    page = MainPage(runner.monitor.settings, by_task)
    return [plain(clip(line, width)) for line in page.lines(runner.snapshot, *usable_size(width, height))[:height]]
