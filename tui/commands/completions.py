"""`tokwatch completions`: a script for the user's shell."""

from argparse import Namespace

import shtab

from tokwatch.tui.arguments import parser_of_all_commands


def run(arguments: Namespace) -> None:
    print(shtab.complete(parser_of_all_commands(), arguments.shell))
