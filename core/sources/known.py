"""Chooses which clients' folders to read, and opens a source for each."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import NamedTuple, cast

from tokwatch.core.errors import UserError
from tokwatch.core.model.streams import Locator, Stream
from tokwatch.core.places import absolute
from tokwatch.core.sources.clients import CLIENTS
from tokwatch.core.sources.protocol import Source


class Home(NamedTuple):
    """A client's name and data folder: all that is needed to open its `Source`, even in another process."""

    harness: str
    folder: str


def homes_for(named: Mapping[str, Sequence[str]], only: str = "", files: Sequence[str] = ()) -> list[Home]:
    """Returns the folders to read: those that the user named, else the default of each client in use here."""
    homes = [_resolved_home(harness, folder) for harness, folders in named.items() for folder in folders]
    if only and homes and only not in (home.harness for home in homes):
        raise UserError(f"--harness {only} leaves out every folder that you named; add --{only}-dir")
    if not homes:
        defaults = default_homes()
        homes = [
            home for home in defaults if home is defaults[0] or home.harness == only or os.path.exists(home.folder)
        ]
    for harness, client in CLIENTS.items():
        is_needed = client.file_prefix and any(os.path.basename(file).startswith(client.file_prefix) for file in files)
        if is_needed and harness not in (home.harness for home in homes):
            homes.append(_resolved_home(harness, client.default_folder()))
    return list(dict.fromkeys(home for home in homes if only in ("", home.harness)))


def default_homes() -> list[Home]:
    return [_resolved_home(harness, client.default_folder()) for harness, client in CLIENTS.items()]


def linked_homes(named: Mapping[str, Sequence[str]]) -> list[tuple[Home, Home]]:
    """Returns (path as given, real path) for each client data folder that is reached through a symlink."""
    folders = named or {harness: [client.default_folder()] for harness, client in CLIENTS.items()}
    written = [Home(harness, absolute(folder)) for harness, own in folders.items() for folder in own]
    return [(home, real) for home in written if (real := _resolved_home(*home)) != home]


def _resolved_home(harness: str, folder: str) -> Home:
    return Home(harness, os.path.realpath(absolute(folder)))


def _open_source(home: Home) -> Source:
    module = import_module(f"tokwatch.core.sources.{home.harness}.source")
    return cast(Source, getattr(module, CLIENTS[home.harness].source_class)(home.folder))


class Sources:
    """The `Source` readers of all clients in use. They cache their file listings, so each thread needs its own set."""

    def __init__(self, homes: Iterable[Home]) -> None:
        self.homes = list(homes)
        self._open: dict[tuple[str, str], Source] = {home: _open_source(home) for home in self.homes}
        self._awaited: list[Home] = []

    def watch_for_new_clients(self) -> None:
        """Notes the clients not yet open, so that `open_new_clients` opens each once its default folder appears."""
        self._awaited = [home for home in default_homes() if home not in self.homes]

    def open_new_clients(self) -> None:
        for home in [home for home in self._awaited if os.path.exists(home.folder)]:
            self._awaited.remove(home)
            self._open[home] = _open_source(home)
            self.homes.append(home)

    def __iter__(self) -> Iterator[Source]:
        return iter(self._open.values())

    @property
    def first(self) -> Source:
        return next(iter(self))

    def of(self, stream: Stream) -> Source:
        return self._open[stream.harness, stream.home]

    def of_harness(self, harness: str) -> Source:
        return next(source for source in self if source.traits.harness == harness)

    def text(self, locator: Locator) -> str:
        return self.of(locator.stream).text(locator)

    @property
    def unreadable(self) -> dict[str, str]:
        return {path: reason for source in self for path, reason in source.unreadable.items()}

    @property
    def names(self) -> str:
        """The clients' names for a sentence, such as "Claude Code or Codex"."""
        return " or ".join(dict.fromkeys(source.traits.name for source in self))

    @property
    def flags(self) -> str:
        """The clients' folder flags for a sentence, such as "--claude-dir or --codex-dir"."""
        return " or ".join(dict.fromkeys(f"--{home.harness}-dir" for home in self.homes))

    @property
    def folders(self) -> str:
        return ", ".join(home.folder for home in self.homes)
