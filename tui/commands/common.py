"""Turns the options that commands share into settings, sources and a target, and asks the user questions."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tokwatch.core.errors import UserError
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target, resolve_target
from tokwatch.core.places import cache_folder
from tokwatch.core.settings import Settings, load_settings
from tokwatch.core.sources.clients import CLIENTS
from tokwatch.core.sources.known import Home, Sources, homes_for, linked_homes
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.history.file import History, home_key
from tokwatch.core.store.store import Store
from tokwatch.core.words import clean


def settings_for(arguments: Namespace) -> Settings:
    settings = load_settings()
    alerts = settings.alerts
    if arguments.turns is not None:
        alerts = alerts._replace(turns=arguments.turns, turns_critical=None)
    return settings._replace(
        alerts=alerts._replace(budget=arguments.budget or alerts.budget), theme=arguments.theme or settings.theme
    )


def homes_of(arguments: Namespace) -> list[Home]:
    typed = getattr(arguments, "runs", None) or [getattr(arguments, "session", None) or ""]
    return homes_for(named_folders(arguments), arguments.harness, typed)


def named_folders(arguments: Namespace) -> dict[str, list[str]]:
    return {harness: folders for harness in CLIENTS if (folders := getattr(arguments, f"{harness}_dir", []))}


def move_linked_history(history: History, arguments: Namespace) -> None:
    """Moves a client folder's history to its new path, where the folder was moved and a link left in its place."""
    for written, real in linked_homes(named_folders(arguments)):
        history.move_home(home_key(*written), home_key(*real))


def open_sources(arguments: Namespace) -> Sources:
    homes = homes_of(arguments)
    if len({home.harness for home in homes}) < len(homes):
        raise UserError("only `tokwatch report` merges several folders of one client")
    return Sources(homes)


def open_catalog(arguments: Namespace) -> Catalog:
    catalog = Catalog(open_sources(arguments))
    catalog.read_clients()
    return catalog


def warn_of_unreadable(reasons: Iterable[tuple[str, str]]) -> None:
    """Prints each file that could not be read, with the reason, on standard error."""
    for path, reason in reasons:
        print(clean(f"tokwatch: cannot read {path}: {reason}", 2000), file=sys.stderr)


def user_agrees(question: str) -> bool:
    return ask_user(f"{question} [y/N] ") in ("y", "yes")


def ask_user(question: str) -> str:
    try:
        return input(question).strip().lower()
    except EOFError:
        print()
        raise UserError("no answer, so nothing was changed; pass --yes to skip the question") from None


def target_for(session: str | None, catalog: Catalog, every_live: bool = False) -> Target:
    if every_live and session:
        raise UserError("give either a SESSION or --all, not both")
    try:
        cwd = os.getcwd()
    except OSError:  # the folder was deleted under us
        cwd = os.sep
    return Target(every_live=True) if every_live else resolve_target(session, catalog, cwd)


@contextmanager
def open_target(argument: str | None, catalog: Catalog, every_live: bool = False) -> Iterator[tuple[Target, Store]]:
    """Yields the target that a SESSION argument names, and a store to read it. A pipe is copied to a file, uncached."""
    is_pipe = argument and os.path.exists(argument) and not os.path.isfile(argument) and not os.path.isdir(argument)
    if argument is None or not (argument == "-" or is_pipe):
        yield target_for(argument, catalog, every_live), Store(catalog.sources, Cache(cache_folder()))
        return
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory(prefix="tokwatch-") as folder:
        path = os.path.join(folder, "stdin.jsonl")
        with (
            open(path, "wb") as copy,
            open(sys.stdin.fileno() if argument == "-" else argument, "rb", closefd=argument != "-") as log,
        ):
            shutil.copyfileobj(log, copy)
        try:
            yield target_for(path, catalog, every_live), Store(catalog.sources)
        except UserError as error:
            name = "standard input" if argument == "-" else argument
            raise UserError(str(error).replace(os.path.realpath(path), name)) from error
