"""`tokwatch demo`: the monitor on a made-up run."""

import tempfile
import threading
from argparse import Namespace

from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.sources.claude.demo import Demo
from tokwatch.core.sources.claude.layout import HARNESS
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.store import Store
from tokwatch.core.words import SECOND, wall_clock
from tokwatch.tui.commands.common import settings_for
from tokwatch.tui.commands.monitor import PATIENCE, has_terminal, run_app
from tokwatch.tui.output import print_lines, terminal_width


def run(arguments: Namespace) -> None:
    settings = settings_for(arguments)
    settings = settings._replace(history=False, notify=settings.notify._replace(command=(), desktop=False))
    with tempfile.TemporaryDirectory(prefix="tokwatch-demo-") as folder:
        demo = Demo(folder, wall_clock)
        sources = Sources([Home(HARNESS, folder)])
        monitor = Monitor(
            Catalog(sources), Target(demo.controller.session), settings, Store(sources), patience=PATIENCE
        )
        if not has_terminal():
            _print_at_first_pause(demo, monitor)
            return
        stop = threading.Event()
        player = threading.Thread(target=_play, args=(demo, stop))
        player.start()
        try:
            run_app(monitor, is_demo=True)
        finally:
            stop.set()
            player.join()


def _play(demo: Demo, stop: threading.Event) -> None:
    for pause in demo.play():
        if stop.wait(pause / SECOND):
            return


def _print_at_first_pause(demo: Demo, monitor: Monitor) -> None:
    from tokwatch.tui.text.monitor.outline import Options
    from tokwatch.tui.text.monitor.tree import tree_lines

    for pause in demo.play():
        if pause > SECOND:
            break
    print_lines(tree_lines(monitor.read_all(), terminal_width(), Options()))
