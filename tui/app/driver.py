"""Textual's POSIX driver, but asleep between keys. Its own wakes ten times a second, which is most of an idle app."""

import codecs
import os
import select
import signal
from contextlib import suppress

from textual._xterm_parser import XTermParser
from textual.constants import ESCAPE_DELAY
from textual.drivers.linux_driver import LinuxDriver
from textual.messages import ExitApp

_STDERR = 2  # where Textual draws


class SleepingDriver(LinuxDriver):
    _has_terminal = True
    _is_started = False

    def start_application_mode(self) -> None:
        if self._is_started:  # continued after a stop from outside, which undid nothing
            return
        self._is_started = True
        self._woken, self._wake = os.pipe()
        signal.signal(signal.SIGHUP, self._lose_terminal)
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def write(self, data: str) -> None:
        if self._has_terminal:
            super().write(data)

    def _lose_terminal(self, *_: object) -> None:
        """Output that nobody takes would block the way out."""
        if self._has_terminal:
            self._has_terminal = False
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
            self.send_message(ExitApp())

    def disable_input(self) -> None:
        if self._is_started:
            self._is_started = False
            os.write(self._wake, b"!")
            super().disable_input()
            os.close(self._woken)
            os.close(self._wake)

    def run_input_thread(self) -> None:
        parser, decoder = XTermParser(), codecs.getincrementaldecoder("utf-8")(errors="replace")
        patience = None
        while self._woken not in (ready := select.select([self.fileno, self._woken], [], [], patience)[0]):
            typed = b""
            with suppress(OSError):
                typed = os.read(self.fileno, 4096) if ready else b""
            if ready and not typed:
                self._lose_terminal()
                return
            # A lone escape is known to be the key only once nothing has followed it for a while.
            text, patience = decoder.decode(typed), ESCAPE_DELAY if ready else None
            for message in (*(parser.feed(text) if text else ()), *parser.tick()):
                self.process_message(message)
