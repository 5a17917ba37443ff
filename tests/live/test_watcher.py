"""File events."""

import os
import sys
from queue import SimpleQueue

import pytest
import watchfiles

from tokwatch.core.live import file_events


@pytest.mark.skipif(
    sys.platform == "win32" and "WINEPREFIX" in os.environ, reason="Wine sends no events from existing subfolders"
)
def test_on_windows_no_watch_is_held_on_or_below_a_sessions_folder(world, monkeypatch):
    agent = world.agent(world.session())
    monitor = world.monitor()
    monitor.read_all()
    held, hints, real = [], SimpleQueue(), watchfiles.watch

    def spy(*folders, **options):
        held.extend(folders)
        return real(*folders, **options)

    monkeypatch.setattr(watchfiles, "watch", spy)
    monkeypatch.setattr(file_events, "_WATCH_FROM_ABOVE", True)
    watching = file_events.FileWatcher(hints.put)
    watching.watch(monitor.folders)
    try:
        hints.get(timeout=60)  # the watch is in place
        world.work(agent)
        while agent.path not in hints.get(timeout=60):
            pass
    finally:
        watching.stop()
    assert set(held) == {str(world.claude_dir / "projects"), str(world.claude_dir / "sessions")}
