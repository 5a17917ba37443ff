"""What to change, best first. tokwatch never applies any of it."""

from functools import partial
from typing import NamedTuple

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.analysis.profile_tally import Profile
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.report.archive import Archive
from tokwatch.core.report.forming import Question
from tokwatch.core.report.savings import Start, Trial
from tokwatch.core.report.selection import Selected, Selection
from tokwatch.core.report.spend import SessionName
from tokwatch.core.report.suggestions_from_figures import from_figures
from tokwatch.core.report.suggestions_from_profile import from_profile
from tokwatch.core.report.suggestions_ranking import ranked
from tokwatch.core.report.summary import summarise
from tokwatch.core.settings import DEFAULT_TURNS


class Evidence(NamedTuple):
    """The little of one family's summary that suggestions rest on."""

    totals: Totals
    sessions: list[SessionName]
    trials: list[Trial]
    starts: list[Start]


def evidence_question(prices: Prices) -> Question[Evidence]:
    return Question(f"evidence {prices.overrides}", partial(_evidence, prices), Evidence)


def suggestions_for(archive: Archive, selection: Selection, prices: Prices, profile: Profile) -> list[Suggestion]:
    parts = archive.ask(evidence_question(prices), selection)
    totals, sessions = total(part.totals for part in parts), [each for part in parts for each in part.sessions]
    trials, starts = [each for part in parts for each in part.trials], [each for part in parts for each in part.starts]
    clients = archive.clients_among({session.harness for session in sessions})
    named = from_profile(profile, [client.fixes for client in clients], sessions)
    return ranked([*from_figures(trials, starts, clients, totals), *named], totals)


def _evidence(prices: Prices, selected: Selected) -> Evidence:
    summary = summarise(selected, prices, DEFAULT_TURNS)
    sessions = [session for session, _ in summary.sessions]
    return Evidence(total((summary.controllers, summary.others)), sessions, summary.trials, summary.starts)
