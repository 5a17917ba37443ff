"""Works out the status line from the session's transcripts."""

from tokwatch.core.archive.sweep_start import sweep_for_client
from tokwatch.core.errors import UserError
from tokwatch.core.files import FolderLister
from tokwatch.core.guard.marks import marks_folder
from tokwatch.core.live.once import read_session
from tokwatch.core.model.calls import TIME
from tokwatch.core.places import cache_folder, settings_file
from tokwatch.core.settings import load_settings
from tokwatch.core.sources.claude.hooks import parse_hook_request
from tokwatch.core.sources.claude.layout import running_clients_folder
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.readings import Readings
from tokwatch.core.store.store import Store
from tokwatch.core.words import clean, wall_clock
from tokwatch.tui.claude.caller import sources_of
from tokwatch.tui.output import terminal_width, wants_colour
from tokwatch.tui.text.kit.spans import Line, ansi_text, fit, plain
from tokwatch.tui.text.monitor.status import status_line

_MARGINS = 4  # the client indents the line


def answer(status: bytes, record_only: bool) -> tuple[str, list[str]]:
    """Saves the usage-limit readings from the status JSON. Returns our status line, and the paths it depends on."""
    width = terminal_width(default=100) - _MARGINS
    try:
        line, paths = _line_and_paths(status, width, record_only)
    except (UserError, OSError) as error:
        line, paths = [] if record_only else [(fit(clean(f"tokwatch: {error}", 1000), width), "warning")], []
    return ansi_text(line) if wants_colour() else plain(line), paths


def _line_and_paths(status: bytes, width: int, record_only: bool) -> tuple[Line, list[str]]:
    request = parse_hook_request(status)
    sources, settings, cache = sources_of(request), load_settings(), Cache(cache_folder())
    told, readings, now = request.readings, Readings(sources.first, settings.history), wall_clock()
    readings.save_if_new(request.session, told, now, cache)  # first, because the client cancels a slow status line
    sweep_for_client(sources.first.traits.harness, request.transcript)
    if record_only and not (told and readings.may_confirm(request.session, told, now)):
        return [], [request.transcript]
    store = Store(sources, cache)
    session = read_session(request.session, settings, store)
    if told:
        replied = max((row.turns.value(-1, TIME) for row in session.rows.values() if row.turns.rows), default=0)
        if readings.confirm(told, session.meter.limits, replied, wall_clock()):
            session = read_session(request.session, settings, store)
    clients = [entry.path for entry in FolderLister().entries(running_clients_folder(sources.first.home))]
    folders = [*sources.first.watch_paths(""), *sources.first.watch_paths(session.id), marks_folder()]
    paths = [*store.logs, *clients, *folders, readings.history.path, settings_file()]
    return [] if record_only else status_line(session, width), paths
