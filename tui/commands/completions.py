"""`tokwatch completions`: a script for the user's shell."""

from argparse import Namespace

import shtab

from tokwatch.tui.arguments import whole_grammar


def run(arguments: Namespace) -> None:
    print(shtab.complete(whole_grammar(), arguments.shell))
