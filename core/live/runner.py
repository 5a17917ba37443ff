"""Runs the monitor on a background thread, and posts each new snapshot."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from tokwatch.core.live.file_events import FileWatcher
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.model.snapshot import Snapshot

_TICK_SECONDS = 1.0
_STEPS_A_SECOND = 6
_BURST = 4  # steps that may follow each other at once after a quiet spell


class Runner:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.snapshot = monitor.step()
        self._inbox: SimpleQueue[set[str] | str] = SimpleQueue()  # hints, or a session to follow
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, post: Callable[[Snapshot], object], fail: Callable[[Exception], object]) -> None:
        self._thread = threading.Thread(target=self._run, args=(post, fail), daemon=True)
        self._thread.start()

    def follow(self, session: str) -> None:
        self._inbox.put(session)

    def stop(self) -> None:
        self._stopping.set()
        self._inbox.put(set())
        if self._thread:
            self._thread.join()
        self.monitor.save()

    def _run(self, post: Callable[[Snapshot], object], fail: Callable[[Exception], object]) -> None:
        watcher = FileWatcher(self._inbox.put)
        try:
            self._loop(watcher, post)
        except Exception as error:  # going on would show stale figures as live
            fail(error)
        finally:
            watcher.stop()

    def _loop(self, watcher: FileWatcher, post: Callable[[Snapshot], object]) -> None:
        monitor, is_tidy = self.monitor, False
        watcher.watch(monitor.folders)
        next_tick = free_from = time.monotonic()
        while not self._stopping.is_set():
            reading = monitor.has_backlog
            hints, picked = self._drain_inbox(0 if reading else next_tick - time.monotonic())
            now = time.monotonic()
            tick = picked or now >= next_tick
            if tick:
                next_tick = now + _TICK_SECONDS
            snapshot = monitor.step(hints, tick)
            is_new, self.snapshot = snapshot is not self.snapshot, snapshot
            if is_new:
                post(snapshot)
            if is_new or hints:
                watcher.watch(monitor.folders)
            if not monitor.has_backlog and not is_tidy:
                monitor.tidy_cache()
                is_tidy = True
            if not reading:
                free_from = max(free_from, now - _BURST / _STEPS_A_SECOND) + 1 / _STEPS_A_SECOND
                self._stopping.wait(free_from - time.monotonic())

    def _drain_inbox(self, timeout: float) -> tuple[set[str], bool]:
        """Waits for messages to the thread. Returns the changed paths, and whether the user has picked a session."""
        hints, picked = set[str](), False
        while True:
            try:
                item = self._inbox.get(timeout=max(timeout, 0))
            except Empty:
                return hints, picked
            timeout = 0
            if isinstance(item, str):
                self.monitor.follow(item)
                picked = True
            else:
                hints |= item
