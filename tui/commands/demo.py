"""`tokwatch demo`: the monitor on a made-up run."""

import os
import tempfile
import threading
from argparse import Namespace
from collections.abc import Iterator

from tokwatch.core.guard.holds import Hold, hold_id, put_hold
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.sources.claude.demo import Demo
from tokwatch.core.sources.claude.layout import HARNESS
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.store import Store
from tokwatch.core.words import SECOND, wall_clock
from tokwatch.tui.commands.common import settings_for
from tokwatch.tui.commands.monitor import PATIENCE, has_terminal, run_app
from tokwatch.tui.output import print_lines, terminal_width
from tokwatch.tui.text.monitor.outline import TreeOptions
from tokwatch.tui.text.monitor.tree import tree_lines


def run(arguments: Namespace) -> None:
    settings = settings_for(arguments)
    settings = settings._replace(history=False, notify=settings.notify._replace(command=(), desktop=False))
    with tempfile.TemporaryDirectory(prefix="tokwatch-demo-") as folder:
        # Its hold is a mark, which must not end up among the user's own.
        os.environ.update(XDG_STATE_HOME=folder, WIN_PD_OVERRIDE_LOCAL_APPDATA=folder)
        demo = Demo(folder, wall_clock)

        def new_monitor() -> Monitor:
            own = Sources([Home(HARNESS, folder)])
            return Monitor(Catalog(own), Target(demo.controller.session), settings, Store(own), patience=PATIENCE)

        pauses = demo.play(lambda: hold_runaways(new_monitor().read_all().sessions[0], folder))
        if not has_terminal():
            list(pauses)
            print_lines(tree_lines(new_monitor().read_all(with_elsewhere=True), terminal_width(), TreeOptions()))
            return
        stop = threading.Event()
        player = threading.Thread(target=_play_until_stopped, args=(pauses, stop))
        player.start()
        try:
            run_app(new_monitor(), is_demo=True)
        finally:
            stop.set()
            player.join()


def hold_runaways(session: SessionView, home: str) -> None:
    """Marks each runaway agent of the demo as held, as the brake would in a real interactive session."""
    typed = max(session.controller.milestones.requests)
    for row in session.alarming:
        if runaway := row.alerts[0].runaway:
            hold = Hold(hold_id(row.id), home, "asking", runaway.rule, (row.id,), row.alerts[0].message, typed)
            put_hold(session.id, hold)


def _play_until_stopped(pauses: Iterator[int], stop: threading.Event) -> None:
    for pause in pauses:
        if stop.wait(pause / SECOND):
            return
