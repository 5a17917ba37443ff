"""What to change, best first. tokwatch never applies any of it."""

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.analysis.profile_tally import Profile
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.report.archive import Archive
from tokwatch.core.report.findings import findings_of
from tokwatch.core.report.selection import Selection
from tokwatch.core.report.suggestions_from_profile import from_profile
from tokwatch.core.report.suggestions_ranking import ranked
from tokwatch.core.settings import Thresholds


def suggestions_for(archive: Archive, selection: Selection, prices: Prices, profile: Profile) -> list[Suggestion]:
    findings = findings_of(archive, selection, prices, Thresholds())
    named = from_profile(profile, [client.fixes for client in findings.clients], len(findings.sessions))
    return ranked([*findings.suggestions, *named], findings.totals)
