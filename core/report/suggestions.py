"""What to change, best first. tokwatch never applies any of it."""

from contextlib import suppress

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.analysis.profile_tally import Profile
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.model.totals import total
from tokwatch.core.report.archive import Archive, NoCalls
from tokwatch.core.report.evidence import evidence_question
from tokwatch.core.report.profile import uses_in
from tokwatch.core.report.selection import Selection
from tokwatch.core.report.suggestions_from_figures import from_figures
from tokwatch.core.report.suggestions_from_profile import about_sizes, about_the_unused
from tokwatch.core.report.suggestions_ranking import ranked
from tokwatch.core.words import DAY

_LATELY = 28 * DAY


def suggestions_for(archive: Archive, selection: Selection, prices: Prices, profile: Profile) -> list[Suggestion]:
    parts = archive.ask(evidence_question(prices), selection)
    totals, sessions = total(part.totals for part in parts), [each for part in parts for each in part.sessions]
    trials, starts = [each for part in parts for each in part.trials], [each for part in parts for each in part.starts]
    clients = archive.fixes_for(sessions)
    fixes = list(clients.values())
    unused = ranked(about_the_unused(profile, fixes, len(sessions)), totals)
    lately = Selection(since=archive.now - _LATELY)
    covers_lately = selection == Selection(since=min(selection.since, lately.since))
    if unused and not covers_lately:  # their fixes hold in every project, so a use anywhere speaks against them
        with suppress(NoCalls):
            uses = profile.uses | uses_in(archive, lately, prices)
            unused = list(about_the_unused(profile._replace(uses=uses), fixes, len(sessions)))
    named = [*about_sizes(profile, fixes, sessions), *unused]
    return ranked([*from_figures(trials, starts, clients, totals), *named], totals)
