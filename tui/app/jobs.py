"""Slow work for a screen, kept off the UI thread.

Textual's thread workers are not used, because the app waits for them before it quits.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from textual.message_pump import MessagePump

Result = TypeVar("Result")


class _Abandoned(BaseException):
    """Ends work whose result nobody wants any more."""


class Job:
    """Runs work on a daemon thread, and hands the result to a callback on the UI thread. Only the newest run counts."""

    def __init__(self, screen: MessagePump, redraw: Callable[[], None]) -> None:
        self._screen, self._redraw = screen, redraw
        self._thread: threading.Thread | None = None

    @property
    def is_running(self) -> bool:
        return self._thread is not None

    def start(self, work: Callable[[], Result], then: Callable[[Result], object]) -> None:
        def run() -> None:
            outcome: Callable[[], object]
            try:
                outcome = partial(then, work())
            except _Abandoned:
                return
            except Exception as error:
                outcome = partial(reraise, error)
            if self._thread == thread:
                self._screen.call_later(finish, outcome)

        def finish(outcome: Callable[[], object]) -> None:
            if self._thread == thread:
                self.abandon()
                outcome()
                self._redraw()

        self._thread = thread = threading.Thread(target=run, name="job", daemon=True)
        thread.start()

    def stop_if_abandoned(self) -> None:
        """Ends the calling thread's work if its result is no longer wanted. Long work calls this now and then."""
        if self._thread != threading.current_thread():
            raise _Abandoned

    def abandon(self) -> None:
        self._thread = None


def reraise(error: Exception) -> None:
    """Raises another thread's error. Called on the UI thread, that ends the app."""
    raise error
