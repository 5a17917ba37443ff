"""The little of one family's summary that suggestions rest on."""

from functools import partial
from typing import NamedTuple

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.report.forming import Question
from tokwatch.core.report.savings import Start, Trial
from tokwatch.core.report.selection import Selected
from tokwatch.core.report.spend import SessionName
from tokwatch.core.report.summary import summarise
from tokwatch.core.settings import DEFAULT_TURNS


class Evidence(NamedTuple):
    totals: Totals
    sessions: list[SessionName]
    trials: list[Trial]
    starts: list[Start]


def evidence_question(prices: Prices) -> Question[Evidence]:
    return Question(f"evidence {prices.overrides}", partial(_evidence, prices), Evidence)


def _evidence(prices: Prices, selected: Selected) -> Evidence:
    summary = summarise(selected, prices, DEFAULT_TURNS)
    sessions = [session for session, _ in summary.sessions]
    return Evidence(total((summary.controllers, summary.others)), sessions, summary.trials, summary.starts)
