"""The sweep: a process that stores all sessions in history, and takes deleted ones out of the cache."""

import os
import sys
from contextlib import suppress

from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.sweep_start import WITH_DEFAULTS
from tokwatch.core.errors import UserError
from tokwatch.core.places import cache_folder
from tokwatch.core.settings import load_settings
from tokwatch.core.sources.known import Home, Sources, homes_for
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.history.file import History
from tokwatch.core.words import wall_clock

_LOWEST_PRIORITY = 19


def main(words: list[str]) -> None:
    """Runs a sweep. The arguments are pairs of a harness and a folder, perhaps followed by `WITH_DEFAULTS`."""
    homes = [Home(harness, os.path.realpath(folder)) for harness, folder in zip(words[::2], words[1::2], strict=False)]
    if WITH_DEFAULTS in words:
        homes = list(dict.fromkeys([*homes_for({}), *homes]))  # as `report` has them, so that they share the cache
    keeps_history = False
    with suppress(UserError):  # settings with a mistake may be meant to switch history off
        keeps_history = load_settings().history
    os.chdir(os.sep)  # on Windows, the folder that it was started in could not be deleted meanwhile
    sources, cache = Sources(homes), Cache(cache_folder())
    if keeps_history:
        Archive(sources, cache, History(), wall_clock()).keep()
    elif cache.exists():
        cache.forget_deleted((), sources)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(_LOWEST_PRIORITY)
    main(sys.argv[1:])
