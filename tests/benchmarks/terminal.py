"""A program in a real pseudo-terminal, watched from outside."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

import psutil
import pyte


class Terminal:
    def __init__(self, command, environment, width=140, height=45):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", height, width, 0, 0))
        self._screen = pyte.Screen(width, height)
        self._stream = pyte.ByteStream(self._screen)
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=environment,
            cwd=environment["HOME"],
            start_new_session=True,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    @property
    def text(self):
        screen = self._screen
        return "\n".join("".join(screen.buffer[y][x].data for x in range(screen.columns)) for y in range(screen.lines))

    def wait_for(self, pattern, present=True, seconds=120):
        """Returns when the bytes that made it so arrived."""
        arrived, deadline = time.perf_counter(), time.perf_counter() + seconds
        while bool(re.search(pattern, self.text)) != present:
            arrived, content = self._read(deadline - time.perf_counter())
            if not content:
                raise TimeoutError(f"{pattern!r} on this screen:\n{self.text}")
            self._stream.feed(content)
        return arrived

    def let_run(self, seconds):
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            self._stream.feed(self._read(deadline - time.perf_counter())[1])

    def answer_time(self, keys, pattern, present=True):
        self.let_run(0.3)
        pressed = time.perf_counter()
        os.write(self._master, keys.encode())
        return self.wait_for(pattern, present) - pressed

    def quit_time(self):
        pressed = time.perf_counter()
        os.write(self._master, b"q")
        while self.process.poll() is None:
            self._read(0.002)
        return time.perf_counter() - pressed

    def cpu_share(self, activity):
        """Of one core, while `activity` runs."""
        process = psutil.Process(self.process.pid)
        before, began = sum(process.cpu_times()[:4]), time.perf_counter()
        activity()
        return (sum(process.cpu_times()[:4]) - before) / (time.perf_counter() - began)

    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def _read(self, seconds):
        content, arrived = b"", 0
        try:
            while select.select([self._master], [], [], 0 if content else max(seconds, 0))[0]:
                content += os.read(self._master, 1 << 16)
                arrived = time.perf_counter()
        except OSError:  # the program has closed its end
            pass
        return arrived, content
