"""`tokwatch forget`: removes figures from history."""

from argparse import Namespace
from collections.abc import Iterable

from tokwatch.core.archive.forgetting import forget, what_to_forget
from tokwatch.core.dates import parse_moment
from tokwatch.core.errors import UserError
from tokwatch.core.guard.arming import remove_notes
from tokwatch.core.places import cache_folder
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.history.file import History, home_key
from tokwatch.core.tree.plans import OPEN
from tokwatch.core.words import plural, wall_clock
from tokwatch.tui.commands.common import homes_of, move_linked_history, named_folders, user_agrees


def run(arguments: Namespace) -> None:
    if arguments.project is not None and not arguments.project.strip():  # as an unset shell variable gives
        raise UserError("--project is empty; leave it out to forget every project")
    history = History()
    move_linked_history(history, arguments)
    until = OPEN if arguments.until is None else parse_moment(arguments.until, wall_clock(), is_end=True)
    homes = [home_key(*home) for home in homes_of(arguments)] if named_folders(arguments) or arguments.harness else None
    to_forget = what_to_forget(history, homes, until, arguments.project or "")
    # Readings are an account's, not a project's. With history off, those of open windows are in the cache folder.
    holders = [] if arguments.project else [history, History(cache_folder())]
    readings = {holder: count for holder in holders if (count := holder.count_readings(homes, until))}
    _raise_history_problem([history])
    parts = []
    if to_forget.sessions:
        parts.append(f"{plural(to_forget.calls, 'call')} of {plural(len(to_forget.sessions), 'session')}")
    if readings:
        parts.append(plural(sum(readings.values()), "limit reading"))
    cache, is_whole = Cache(cache_folder()), not (homes or arguments.project or until != OPEN)
    if not parts and is_whole and cache.exists():  # with history off, it alone has the calls that a client deleted
        parts.append("what the cache holds")
    if not parts:
        if is_whole:
            remove_notes()
        print("History holds nothing to forget.")
        return
    what = " and ".join(parts)
    if not arguments.yes and not user_agrees(f"Forget {what}? What no transcript holds cannot be had again."):
        raise UserError("nothing was forgotten")
    if to_forget.sessions:
        forget(history, to_forget)
    for holder in readings:
        holder.forget_readings(homes, until)
    cache.clear()
    if is_whole:
        remove_notes()
    _raise_history_problem(readings)
    print(f"Forgot {what}. Transcripts that are still on disk are stored again, unless you set history = false.")


def _raise_history_problem(histories: Iterable[History]) -> None:
    for history in histories:
        if history.problems:
            raise UserError(history.problems[0])
