"""What a settings file held before tokwatch was in it, so that uninstall can leave it exactly so."""

import json
import os
from contextlib import suppress
from zlib import crc32

from tokwatch.core.places import state_folder
from tokwatch.core.sources.claude.setup.settings_file import write_atomically

NO_FILE, EMPTY_FILE, NULL_STATUS_LINE = "no file", "empty file", "null status line"
# A key is one of those names, "hooks" or an event. If that part was empty, the value is its exact text.
Footprint = dict[str, str | None]


def read(path: str) -> Footprint:
    with suppress(OSError, ValueError), open(_file_for(path), encoding="utf-8") as file:
        lines = (line.partition("=") for line in file.read().splitlines())
        return {name: str(json.loads(spelled)) if spelled else None for name, _, spelled in lines}
    return {}


def write(path: str, footprint: Footprint) -> None:
    lines = (name if spelled is None else f"{name}={json.dumps(spelled)}" for name, spelled in footprint.items())
    with suppress(OSError):
        write_atomically(_file_for(path), "\n".join(lines))


def _file_for(path: str) -> str:
    return os.path.join(state_folder(), "installs", f"{crc32(os.fsencode(os.path.realpath(path))):08x}")
