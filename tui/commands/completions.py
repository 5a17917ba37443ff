"""`tokwatch completions`: a script for the user's shell."""

from argparse import Namespace

import shtab

from tokwatch.tui.arguments import parser_of_all_commands


def run(arguments: Namespace) -> None:
    script = shtab.complete(parser_of_all_commands(), arguments.shell)
    # A transcript may stand in the command's place, so bash is to offer paths where no command matches.
    print(script.replace("complete -o bashdefault", "complete -o default -o bashdefault"))
