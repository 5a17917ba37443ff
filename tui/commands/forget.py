"""`tokwatch forget`: removes figures from history."""

import os
from argparse import Namespace

from tokwatch.core.analysis.plans import OPEN
from tokwatch.core.errors import UserError
from tokwatch.core.places import cache_folder
from tokwatch.core.report.dates import parse_moment
from tokwatch.core.report.forgetting import forget, what_to_forget
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.history import History, home_key
from tokwatch.core.words import plural, wall_clock
from tokwatch.tui.commands.common import agrees, homes_of


def run(arguments: Namespace) -> None:
    history = History()
    until = OPEN if arguments.until is None else parse_moment(arguments.until, wall_clock(), is_end=True)
    homes = [home_key(*home) for home in homes_of(arguments)] if arguments.claude_dir else None
    forgetting = (
        what_to_forget(history, homes, until, arguments.project or "") if os.path.exists(history.path) else None
    )
    if history.problems:
        raise UserError(history.problems[0])
    if not forgetting or not forgetting.sessions:
        print("History holds nothing to forget.")
        return
    what = f"{plural(forgetting.calls, 'call')} of {plural(len(forgetting.sessions), 'session')}"
    if not arguments.yes and not agrees(f"Forget {what}? Those whose transcripts are gone cannot be had again."):
        raise UserError("nothing was forgotten")
    forget(history, forgetting)
    Cache(cache_folder()).clear()
    print(f"Forgot {what}. Transcripts that are still on disk are stored again, unless you set history = false.")
