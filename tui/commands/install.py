"""`tokwatch install` and `tokwatch uninstall`."""

import difflib
import json
import os
from argparse import Namespace

from tokwatch.core.claude.hooks import project_settings, user_settings
from tokwatch.core.errors import UserError
from tokwatch.core.guard.command import own_command
from tokwatch.core.guard.install import Change, apply, installing, uninstalling
from tokwatch.core.settings import Guard
from tokwatch.core.words import clean
from tokwatch.tui.commands.common import one_claude_dir
from tokwatch.tui.output import print_lines
from tokwatch.tui.text.spans import Line


def run(arguments: Namespace) -> None:
    users = user_settings(one_claude_dir(arguments))
    path, *overridden = [*project_settings(os.getcwd()), users] if arguments.project else [users]
    if arguments.command == "install":
        change = installing(arguments.part, path, _command(arguments), overridden)
        nothing_to_do, done = f"Already installed in {path}.", "Installed. Sessions that start from now on will use it."
    else:
        change = uninstalling([arguments.part] if arguments.part else ["guard", "statusline"], path)
        nothing_to_do, done = f"Nothing of tokwatch's to remove from {path}.", "Removed."
    if change.after == change.before:
        print(nothing_to_do)
        return
    print_lines(_diff(change))
    if not arguments.yes and not _agrees():
        raise UserError("nothing was changed")
    apply(change)
    print(done)


def _command(arguments: Namespace) -> str:
    flags = "".join(f" --{name} {value}" for name in Guard._fields if (value := getattr(arguments, name)) is not None)
    if arguments.part == "guard":
        return f"{own_command()} hook{flags}"
    if flags:
        raise UserError(f"{flags.split()[0]} is for the guard, not the status line")
    return f"{own_command()} statusline"


def _diff(change: Change) -> list[Line]:
    """Only what is added or removed: the lines around it may hold secrets."""
    before, after = (_laid_out(text) for text in (change.before, change.after))
    lines: list[Line] = [[(clean(change.path, 1000), "bold")]]
    for line in list(difflib.unified_diff(before, after, n=0))[2:]:
        if not line.startswith("@"):
            text = line[1:].lstrip()
            lines.append([(line.removesuffix(text) + clean(text, 2000), "good" if line[0] == "+" else "failed")])
    return lines


def _laid_out(text: str | None) -> list[str]:
    settings = json.loads((text or "").removeprefix("\ufeff").strip() or "{}")
    return json.dumps(settings, indent=2, ensure_ascii=False, separators=("", ": ")).splitlines()[1:-1]


def _agrees() -> bool:
    try:
        return input("Make this change? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        raise UserError("no answer, so nothing was changed; pass --yes to skip the question") from None
