"""Printing, for the commands that print once."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from tokwatch.core.store.store import Progress
from tokwatch.tui.text.kit.spans import Line, ansi_text, plain

_WIDTH_WITHOUT_A_TERMINAL = 120
_NARROWEST = 20
_WORTH_A_PROGRESS_BAR = 64 << 20


def terminal_width(default: int = _WIDTH_WITHOUT_A_TERMINAL) -> int:
    columns = os.environ.get("COLUMNS", "")
    width = int(columns) if columns.isdecimal() else 0
    if not columns.isdecimal() and sys.stdout.isatty():
        with suppress(OSError):  # Windows calls NUL a terminal, but it has no size
            width = os.get_terminal_size().columns
    return max(width or default, _NARROWEST)


def wants_colour() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def print_lines(lines: Iterable[Line]) -> None:
    render = ansi_text if sys.stdout.isatty() and wants_colour() else plain
    sys.stdout.write("".join(render(line) + "\n" for line in lines))


def print_json(document: object) -> None:
    import orjson  # slow to import, and the status line comes this way

    text = orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()
    # JSON leaves C1 controls and direction overrides bare, and a terminal would act on them.
    risky = (*range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
    for code in () if text.isascii() and "\x7f" not in text else risky:
        text = text.replace(chr(code), f"\\u{code:04x}")
    sys.stdout.write(text)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Gives a callback that draws a progress bar on standard error, but only on a terminal and for a long read."""
    from tokwatch.tui.text.kit.grid import bar

    shown = ""

    def report(done: int, total: int) -> None:
        nonlocal shown
        if total >= _WORTH_A_PROGRESS_BAR:
            line = f"\rReading {total / 1e6:,.0f} MB {bar(done * 100 // total, 100, 16):<16} {done * 100 // total:>3}%"
            if line != shown:
                shown = line
                print(line, end="", file=sys.stderr, flush=True)

    try:
        yield report if sys.stderr.isatty() else lambda done, total: None
    finally:
        if shown:
            print("\r" + " " * len(shown), end="\r", file=sys.stderr, flush=True)
