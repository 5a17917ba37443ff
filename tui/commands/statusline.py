"""`tokwatch statusline`: one line for Claude Code's own status line."""

import gc
import sys

from tokwatch.core.errors import UserError
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.once import read_once
from tokwatch.core.places import cache_folder
from tokwatch.core.settings import load_settings
from tokwatch.core.sources.claude.hooks import parse_request
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.readings import Readings
from tokwatch.core.store.store import Store
from tokwatch.core.words import clean, wall_clock
from tokwatch.tui.commands.caller import sources_of
from tokwatch.tui.output import terminal_width, wants_colour
from tokwatch.tui.text.spans import Line, ansi, fit, plain
from tokwatch.tui.text.status import status_line

_MARGINS = 4  # the client indents the line


def run() -> int:
    gc.disable()
    width = terminal_width(default=100) - _MARGINS
    try:
        line = _line(width)
    except (UserError, OSError) as error:
        line = [(fit(clean(f"tokwatch: {error}", 1000), width), "warning")]
    print(ansi(line) if wants_colour() else plain(line))
    return 0


def _line(width: int) -> Line:
    request = parse_request(b"" if sys.stdin.isatty() else sys.stdin.buffer.read())
    sources, settings, cache = sources_of(request), load_settings(), Cache(cache_folder())
    if told := request.readings:  # first, because the client cancels a status line that is slow
        Readings(sources.first, settings.history).take_repeated(request.session, told, wall_clock(), cache)
    store = Store(sources, cache)
    snapshot = read_once(Catalog(sources), Target(request.session), settings, store, wants_shares=False)
    return status_line(snapshot.sessions[0], width)
