"""`tokwatch profile`: what filled the context, and what to change."""

import gc
import sys
from argparse import Namespace
from contextlib import suppress
from typing import NamedTuple

from tokwatch.core.archive.archive import NoCalls
from tokwatch.core.archive.selection import Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.errors import UserError
from tokwatch.core.model.calls import TIME
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.profile.tree import Profile
from tokwatch.core.report.profile import profile_of_many, suggestions_for
from tokwatch.core.settings import Settings
from tokwatch.core.store.store import Progress
from tokwatch.core.words import clean, wall_clock
from tokwatch.tui.commands.common import as_file, open_catalog, settings_for, store_for, target_for
from tokwatch.tui.commands.report import open_archive, selection_of
from tokwatch.tui.documents.profile import folded_stacks, profile_document
from tokwatch.tui.output import print_json, print_lines, progress_bar, terminal_width

_WIDEST = 110
_MOST_SUGGESTIONS = 5  # JSON has them all


class _Found(NamedTuple):
    about: str
    profile: Profile
    suggestions: list[Suggestion]
    unreadable: dict[str, str]
    history_problems: list[str]


def run(arguments: Namespace) -> None:
    gc.disable()  # a short run that makes many objects and no cycles
    is_of_many = any(given is not None for given in (arguments.since, arguments.until, arguments.project))
    if is_of_many and arguments.session:
        raise UserError("give either a SESSION, or --since, --until or --project, not both")
    with progress_bar() as progress:
        found = (_of_many if is_of_many else _of_one)(arguments, settings_for(arguments), progress)
    tree, suggestions = found.profile.tree, found.suggestions
    notes = [clean(f"Cannot read {path}: {why}.", 2000) for path, why in found.unreadable.items()]
    notes += found.history_problems
    if arguments.anonymous:
        from tokwatch.core.report.anonymous import anonymous

        tree, suggestions = anonymous(tree, suggestions)
        notes = ["Something could not be read, so figures may be too low."] if notes else []
    if arguments.json or arguments.folded:
        sys.stderr.writelines(f"tokwatch: {note}\n" for note in notes)
        if arguments.json:
            print_json(profile_document(tree, suggestions, found.profile.unpriced_calls))
        else:
            sys.stdout.writelines(folded_stacks(tree))
        return
    from tokwatch.tui.text.reports.profile import profile_lines, profile_markdown, unpriced_notes

    notes += unpriced_notes(found.profile.unpriced_calls, tree)
    if arguments.markdown:
        sys.stdout.write(profile_markdown(found.about, tree, suggestions[:_MOST_SUGGESTIONS], notes))
    else:
        width = min(terminal_width(80), _WIDEST)
        print_lines(profile_lines(found.about, tree, suggestions[:_MOST_SUGGESTIONS], notes, width))


def _of_many(arguments: Namespace, settings: Settings, progress: Progress) -> _Found:
    now, prices = wall_clock(), Prices(settings.prices)
    selection = selection_of(arguments, now)
    archive = open_archive(arguments, settings, now, progress)
    profile = profile_of_many(archive, selection, prices)
    suggestions = [] if arguments.folded else suggestions_for(archive, selection, prices, profile)
    named = selection._replace(project="one project") if arguments.anonymous and selection.project else selection
    return _Found(clean(f"Sessions{named}"), profile, suggestions, archive.unreadable, archive.history_problems)


def _of_one(arguments: Namespace, settings: Settings, progress: Progress) -> _Found:
    from tokwatch.core.detail.feed import FeedReader
    from tokwatch.core.live.monitor import read_once
    from tokwatch.core.profile.charge import session_profile

    catalog, prices = open_catalog(arguments), Prices(settings.prices)
    with as_file(arguments.session) as typed:
        store = store_for(catalog, is_cached=typed == arguments.session)
        snapshot = read_once(catalog, target_for(typed, catalog), settings, store, progress, reads_other_sessions=False)
        session = snapshot.sessions[0]
        profile = session_profile(session, session.order, FeedReader(catalog.sources.homes), prices)
    times = [min(row.turns.column(TIME)) for row in session.rows.values() if row.turns.rows]
    suggestions = []
    if times and not arguments.folded:
        archive = open_archive(arguments, settings, wall_clock(), progress)
        with suppress(NoCalls):  # a log, or a transcript outside the client's folder, is in no archive
            suggestions = suggestions_for(archive, Selection(since=min(times), session=session.id), prices, profile)
    names = filter(None, (session.project, session.title or session.traits.short_id(session.id)))
    about = "One session" if arguments.anonymous else " · ".join(names)
    return _Found(about, profile, suggestions, dict(snapshot.unreadable), [])
