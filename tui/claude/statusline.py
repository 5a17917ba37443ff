"""`tokwatch statusline`: one line for Claude Code's own status line."""

import sys

from tokwatch.core.archive.sweep_start import sweep_for_client
from tokwatch.core.errors import UserError
from tokwatch.core.live.monitor import read_session
from tokwatch.core.model.calls import TIME
from tokwatch.core.places import cache_folder
from tokwatch.core.settings import load_settings
from tokwatch.core.sources.claude.hooks import parse_request
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.readings import Readings
from tokwatch.core.store.store import Store
from tokwatch.core.words import clean, wall_clock
from tokwatch.tui.claude.caller import sources_of
from tokwatch.tui.output import terminal_width, wants_colour
from tokwatch.tui.text.kit.spans import Line, ansi, fit, plain
from tokwatch.tui.text.monitor.status import status_line

_MARGINS = 4  # the client indents the line


def run() -> int:
    print(respond(b"" if sys.stdin.isatty() else sys.stdin.buffer.read()))
    return 0


def respond(status: bytes, record_only: bool = False) -> str:
    """Stores the readings in the client's status JSON, and gives our line."""
    width = terminal_width(default=100) - _MARGINS
    try:
        line = _line(status, width, record_only)
    except (UserError, OSError) as error:
        line = [(fit(clean(f"tokwatch: {error}", 1000), width), "warning")]
    if record_only:
        return ""
    return ansi(line) if wants_colour() else plain(line)


def _line(status: bytes, width: int, record_only: bool) -> Line:
    request = parse_request(status)
    sources, settings, cache = sources_of(request), load_settings(), Cache(cache_folder())
    told, readings, now = request.readings, Readings(sources.first, settings.history), wall_clock()
    readings.take_repeated(request.session, told, now, cache)  # first, because the client cancels a slow status line
    sweep_for_client(sources.first.traits.harness, request.transcript)
    if record_only and not (told and readings.may_confirm(request.session, told, now)):
        return []
    store = Store(sources, cache)
    session = read_session(request.session, settings, store)
    if told:
        replied = max((row.turns.value(-1, TIME) for row in session.rows.values() if row.turns.rows), default=0)
        if readings.confirm(told, session.meter.limits, replied, wall_clock()):
            session = read_session(request.session, settings, store)
    return status_line(session, width)
