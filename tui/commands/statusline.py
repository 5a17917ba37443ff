"""`tokwatch statusline`: one line for Claude Code's own status line."""

import gc
import os
import sys

from tokwatch.core.claude.hooks import parse_request
from tokwatch.core.claude.sidecars import is_safe_id
from tokwatch.core.errors import UserError
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.once import read_once
from tokwatch.core.places import cache_folder
from tokwatch.core.read.cache import Cache
from tokwatch.core.read.store import Store
from tokwatch.core.settings import load_settings
from tokwatch.core.words import clean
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
    if not is_safe_id(request.session) or not os.path.isabs(request.transcript) or "\0" in request.transcript:
        raise UserError("expected Claude Code's status JSON on standard input; see `tokwatch install statusline`")
    project = os.path.dirname(request.transcript)
    catalog = Catalog(os.path.dirname(os.path.dirname(project)))
    target = Target(request.session, request.transcript)
    return status_line(read_once(catalog, target, load_settings(), Store(Cache(cache_folder()))).sessions[0], width)
