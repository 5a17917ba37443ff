"""What several commands make of the options that they share."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from tokwatch.core.claude.layout import default_claude_dir, projects_folder
from tokwatch.core.errors import UserError, refuse_unreadable
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target, resolve
from tokwatch.core.places import absolute
from tokwatch.core.settings import Settings, load_settings


def settings_for(arguments: Namespace) -> Settings:
    settings = load_settings()
    alerts = settings.alerts
    if arguments.turns is not None:
        alerts = alerts._replace(turns=arguments.turns, turns_critical=None)
    return settings._replace(
        alerts=alerts._replace(budget=arguments.budget or alerts.budget), theme=arguments.theme or settings.theme
    )


def claude_dirs(arguments: Namespace) -> list[str]:
    folders = list(
        dict.fromkeys(os.path.realpath(absolute(path)) for path in arguments.claude_dir or [default_claude_dir()])
    )
    for folder in folders:
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise UserError(f"{folder} is not a folder; the config folder is the one that holds `projects`")
        if os.path.basename(folder) == projects_folder("") and not os.path.exists(projects_folder(folder)):
            raise UserError(f"the config folder is the one that holds `projects`: try {os.path.dirname(folder)}")
    return folders


def one_claude_dir(arguments: Namespace) -> str:
    folders = claude_dirs(arguments)
    if len(folders) > 1:
        raise UserError("only `tokwatch report` merges several --claude-dir folders")
    return folders[0]


def open_catalog(arguments: Namespace) -> Catalog:
    catalog = Catalog(one_claude_dir(arguments))
    catalog.scan()
    catalog.read_registry()
    refuse_unreadable(catalog.unreadable)
    return catalog


def target_for(session: str | None, catalog: Catalog, every_live: bool = False) -> Target:
    if every_live and session:
        raise UserError("give either a SESSION or --all, not both")
    try:
        cwd = os.getcwd()
    except OSError:  # the folder was deleted under us
        cwd = os.sep
    return Target(every_live=True) if every_live else resolve(session, catalog, cwd)


@contextmanager
def as_file(argument: str | None) -> Iterator[str | None]:
    """Standard input or a pipe, copied to a private file for as long as it is needed. Anything else as it is."""
    is_pipe = argument and os.path.exists(argument) and not os.path.isfile(argument) and not os.path.isdir(argument)
    if argument is None or not (argument == "-" or is_pipe):
        yield argument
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
            yield path
        except UserError as error:
            name = "standard input" if argument == "-" else argument
            raise UserError(str(error).replace(os.path.realpath(path), name)) from error
