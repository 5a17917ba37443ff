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
from tokwatch.core.model.totals import Totals
from tokwatch.core.profile.tree import Profile
from tokwatch.core.report.profile import ProfileAdvice, advice_for, profile_of_many
from tokwatch.core.settings import Settings
from tokwatch.core.store.store import Progress
from tokwatch.core.words import clean, plural, wall_clock
from tokwatch.tui.commands.common import open_catalog, open_target, settings_for
from tokwatch.tui.commands.report import open_archive, selection_of
from tokwatch.tui.documents.profile import folded_stacks, profile_document
from tokwatch.tui.output import print_json, print_lines, progress_bar, terminal_width

_WIDEST = 110
_MOST_SUGGESTIONS = 5  # JSON has them all
_UNCHECKED = (
    "This session carried servers, skills or agent types that it never used. "
    "`tokwatch profile --since 4w` names any that no other session uses either."
)


class _ProfileResult(NamedTuple):
    about: str  # which sessions were profiled
    profile: Profile
    totals: Totals
    advice: ProfileAdvice
    unreadable: dict[str, str]
    history_problems: list[str]


def run(arguments: Namespace) -> None:
    gc.disable()  # a short run that makes many objects and no cycles
    is_of_many = any(given is not None for given in (arguments.since, arguments.until, arguments.project))
    if is_of_many and arguments.session:
        raise UserError("give either a SESSION, or --since, --until or --project, not both")
    profiler = _profile_many_sessions if is_of_many else _profile_one_session
    with progress_bar() as progress:
        found = profiler(arguments, settings_for(arguments), progress)
    tree, suggestions = found.profile.tree, list(found.advice.suggestions)
    notes = [clean(f"Cannot read {path}: {why}.", 2000) for path, why in found.unreadable.items()]
    notes += found.history_problems
    if arguments.anonymous:
        from tokwatch.core.report.anonymous import Anonymiser

        hide = Anonymiser()
        tree, suggestions = hide.profile(tree), list(map(hide.suggestion, suggestions))
        notes = ["Something could not be read, so figures may be too low."] if notes else []
    if found.advice.has_unchecked:
        notes.append(_UNCHECKED)
    if arguments.json or arguments.folded:
        sys.stderr.writelines(f"tokwatch: {note}\n" for note in notes)
        if arguments.json:
            print_json(profile_document(tree, suggestions, found.profile.unpriced_calls))
        else:
            sys.stdout.writelines(folded_stacks(tree))
        return
    from tokwatch.tui.text.kit.blocks import as_lines, as_markdown
    from tokwatch.tui.text.reports.profile import profile_blocks

    if found.profile.unpriced_calls and tree.cost:
        notes.append(f"Dollars leave out {plural(found.profile.unpriced_calls, 'call')} with no known price.")
    width = sys.maxsize if arguments.markdown else min(terminal_width(80), _WIDEST)
    blocks = profile_blocks(found.about, tree, found.totals, suggestions[:_MOST_SUGGESTIONS], notes, width)
    if arguments.markdown:
        sys.stdout.write(as_markdown("tokwatch profile", blocks))
    else:
        print_lines(as_lines(blocks, width)[0])


def _profile_many_sessions(arguments: Namespace, settings: Settings, progress: Progress) -> _ProfileResult:
    now, prices = wall_clock(), Prices(settings.prices)
    selection = selection_of(arguments, now)
    archive = open_archive(arguments, settings, now, progress)
    profile = profile_of_many(archive, selection, prices)
    advice = ProfileAdvice() if arguments.folded else advice_for(archive, selection, prices, profile, settings.alerts)
    named = selection._replace(project="one project") if arguments.anonymous and selection.project else selection
    about = clean(f"Sessions{named}")
    return _ProfileResult(about, profile, advice.totals, advice, archive.unreadable, archive.history_problems)


def _profile_one_session(arguments: Namespace, settings: Settings, progress: Progress) -> _ProfileResult:
    from tokwatch.core.detail.feed import FeedReader
    from tokwatch.core.live.once import read_once
    from tokwatch.core.profile.charge import session_profile

    catalog, prices = open_catalog(arguments), Prices(settings.prices)
    with open_target(arguments.session, catalog) as (target, store):
        snapshot = read_once(catalog, target, settings, store, progress, reads_other_sessions=False)
        session = snapshot.sessions[0]
        profile = session_profile(session, session.order, FeedReader(catalog.sources.homes), prices)
    times = [min(row.turns.column(TIME)) for row in session.rows.values() if row.turns.rows]
    advice = ProfileAdvice()
    if times and not arguments.folded:
        archive = open_archive(arguments, settings, wall_clock(), progress)
        with suppress(NoCalls):  # a log, or a transcript outside the client's folder, is in no archive
            selection = Selection(min(times), sessions=frozenset([session.id]), stream_ids=frozenset(store.logs))
            advice = advice_for(archive, selection, prices, profile, settings.alerts)
    names = filter(None, (session.project, session.title or session.traits.short_id(session.id)))
    about = "One session" if arguments.anonymous else " · ".join(names)
    return _ProfileResult(about, profile, session.totals, advice, dict(snapshot.unreadable), [])
