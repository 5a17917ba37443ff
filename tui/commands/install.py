"""`tokwatch install` and `tokwatch uninstall`."""

import difflib
import json
import os
from argparse import Namespace

from tokwatch.core.claude.hooks import ALL_HOOKS_OFF, project_settings, user_settings
from tokwatch.core.errors import UserError
from tokwatch.core.guard.command import own_command
from tokwatch.core.guard.install import Change, apply, installing, uninstalling
from tokwatch.core.guard.settings_file import parse_settings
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
    if arguments.command == "install" and parse_settings(change.after or "", path).get(ALL_HOOKS_OFF):
        print(f"It will not run until you remove {ALL_HOOKS_OFF} from that file.")


def _command(arguments: Namespace) -> str:
    flags = "".join(f" --{name} {value}" for name in Guard._fields if (value := getattr(arguments, name)) is not None)
    if arguments.part == "guard":
        return f"{own_command()} hook{flags}"
    if flags:
        raise UserError(f"{flags.split()[0]} is for the guard, not the status line")
    return f"{own_command()} statusline"


def _diff(change: Change) -> list[Line]:
    """Only what is added or removed: the lines around it may hold secrets."""
    before, after = (
        json.dumps(parse_settings(text or "", change.path), indent=2, ensure_ascii=False).splitlines()[1:-1]
        for text in (change.before, change.after)
    )
    old, new = ([line.rstrip(",") for line in side] for side in (before, after))
    matcher = difflib.SequenceMatcher(None, old, new)
    lines: list[Line] = [[(clean(change.path, 1000), "bold")]]
    for kind, start, stop, new_start, new_stop in matcher.get_opcodes():
        for sign, style, texts in (("-", "failed", before[start:stop]), ("+", "good", after[new_start:new_stop])):
            for text in texts if kind != "equal" else ():
                lines.append([(sign + text.removesuffix(text.lstrip()) + clean(text, 2000), style)])
    return lines


def _agrees() -> bool:
    try:
        return input("Make this change? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        raise UserError("no answer, so nothing was changed; pass --yes to skip the question") from None
