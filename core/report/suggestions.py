"""What to change, best first. tokwatch never applies any of it."""

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.report.archive import Archive
from tokwatch.core.report.findings import findings_of
from tokwatch.core.report.selection import Selection
from tokwatch.core.settings import Thresholds


def suggestions_for(archive: Archive, selection: Selection, prices: Prices, profile: object) -> list[Suggestion]:
    return findings_of(archive, selection, prices, Thresholds()).suggestions
