"""Shields Textual from faults of a POSIX terminal, and shows a first frame while Textual loads.

On its own, Textual crashes on input that is not UTF-8, hangs when the terminal has gone, and forgets the terminal's
modes on resuming after a stop. So this module owns the real terminal, and relays cleaned input via a pseudo-terminal.
"""

import codecs
import copy
import io
import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from textual.app import App

_STDIN, _STDERR = 0, 2  # Textual draws on standard error
_TO_ALTERNATE_SCREEN, _TO_MAIN_SCREEN = "\x1b[?1049h", "\x1b[?1049l"
_CLEAR, _HIDE_CURSOR, _SHOW_CURSOR = "\x1b[2J", "\x1b[?25l", "\x1b[?25h"


class _ForgivingOutput(io.FileIO):
    """A file that ignores errors in writing, as when the terminal has been closed."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError:
            return memoryview(data).nbytes


class _Display(io.TextIOWrapper):
    """The stream that Textual draws on. It can show a frame before Textual starts."""

    shows_first_frame = False

    def show_first_frame(self, lines: list[str]) -> None:
        placed = "".join(f"\x1b[{number};1H{line}" for number, line in enumerate(lines, 1))
        print(_TO_ALTERNATE_SCREEN + _CLEAR + _HIDE_CURSOR + placed, end="", file=self, flush=True)
        self.shows_first_frame = True

    def write(self, text: str, /) -> int:
        if self.shows_first_frame and _TO_ALTERNATE_SCREEN in text:
            # Textual is starting. A second switch would blank the frame, and could lose the place of the prompt.
            self.shows_first_frame, text = False, text.replace(_TO_ALTERNATE_SCREEN, "")
        return super().write(text)


class Terminal:
    def __init__(self) -> None:
        self._modes = termios.tcgetattr(_STDIN)

    @contextmanager
    def attached(self, first_frame: list[str], on_loss: Callable[[], object]) -> Iterator[None]:
        """A context in which Textual reads cleaned input from a pseudo-terminal. `on_loss` is called on a hang-up.

        `first_frame` shows at once, until Textual draws over it. Keys that are typed meanwhile wait for Textual.
        """
        relay, keyboard = os.openpty()
        tty.setraw(keyboard)
        output = io.BufferedWriter(_ForgivingOutput(_STDERR, "w", closefd=False))
        # These two are where Textual looks for its terminal.
        sys.__stdin__ = io.TextIOWrapper(io.FileIO(keyboard), "utf-8")  # type: ignore[misc]
        sys.__stderr__ = display = _Display(output, sys.stderr.encoding, sys.stderr.errors)  # type: ignore[misc]
        signal.signal(signal.SIGHUP, lambda *_: on_loss())
        self._enter_raw_mode()
        threading.Thread(target=_relay_keys, args=(relay,), name="keys", daemon=True).start()
        display.show_first_frame(first_frame)
        try:
            yield
        finally:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a second hang-up must not cut short the way out
            if display.shows_first_frame:  # Textual never started
                print(_TO_MAIN_SCREEN + _SHOW_CURSOR, end="", file=display, flush=True)
            self._restore_modes()

    def handle_suspends(self, app: "App[None]") -> None:
        """Installs our handlers for suspending and resuming. They replace Textual's, so call it once the app runs."""
        import asyncio  # slow to import, so not before the first frame

        signal.signal(signal.SIGCONT, signal.SIG_DFL)  # a stop from outside undid nothing
        asyncio.get_running_loop().add_signal_handler(signal.SIGTSTP, app.call_later, self.stop_process, app)

    def stop_process(self, app: "App[None]") -> None:
        """Gives the terminal back to the shell, and returns once the process is in the foreground again."""
        with app.suspend():
            self._restore_modes()
            signal.raise_signal(signal.SIGSTOP)
            self._enter_raw_mode()

    def _enter_raw_mode(self) -> None:
        """Sets the terminal to pass on every key at once and unchanged, ctrl+c and ctrl+s too."""
        modes = copy.deepcopy(self._modes)
        modes[tty.IFLAG] &= ~(termios.IXON | termios.IXOFF | termios.ICRNL | termios.INLCR | termios.IGNCR)
        modes[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
        modes[tty.CC][termios.VMIN] = 1
        with suppress(termios.error):
            termios.tcsetattr(_STDIN, termios.TCSANOW, modes)

    def _restore_modes(self) -> None:
        with suppress(termios.error):
            termios.tcflush(_STDIN, termios.TCIFLUSH)  # late mouse reports would show at the shell's prompt
            termios.tcsetattr(_STDIN, termios.TCSANOW, self._modes)


def _relay_keys(relay: int) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    with suppress(OSError):
        while typed := os.read(_STDIN, 4096):
            os.write(relay, decoder.decode(typed).encode())
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGHUP)  # the terminal has gone
