"""Finds the agents that need the user's attention in live sessions other than the one on screen."""

import re
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from tokwatch.core.assess.alerts import waiting_alert
from tokwatch.core.model.snapshot import AT_WORK, Alert, OffScreenAgent, Row, SessionView, pressing_first
from tokwatch.core.model.streams import Locator
from tokwatch.core.words import HOUR, age, clean

_QUESTION_IS_NEWS_FOR = HOUR
# From a sentence's start to a question mark that ends a word, unlike that of a URL or an operator.
_QUESTION = r"(?:^|(?<=[.!?:] ))(?:(?![.!?] ).)+(?:(?<![ ?])\?(?!\S)|\uff1f)"


def find_off_screen_alerts(
    sessions: Iterable[SessionView], question_in: Callable[[Locator], str], patience: int, now: int
) -> tuple[OffScreenAgent, ...]:
    """Returns the agents that need the user (waiting, held, runaway, using up a limit, asking), most urgent first.

    A wait or a question notifies only after `patience` milliseconds, as the user may be in that session right now.
    """
    found = []
    for session in (session for session in sessions if session.live):
        for row in (session.rows[agent] for agent in session.active):
            alerts = [alert for alert in row.alerts if _is_urgent_off_screen(alert)]
            if row.state == "waiting" and not any(alert.rule in ("waiting", "held") for alert in alerts):
                alerts.insert(0, waiting_alert(row, now)._replace(interrupts=False))
            alerts = alerts or list(_final_question_alert(row, session, question_in, patience, now))
            if alerts:
                found.append(OffScreenAgent(session, replace(row, alerts=tuple(alerts))))
    return tuple(sorted(found, key=lambda each: pressing_first(each.row)))


def _is_urgent_off_screen(alert: Alert) -> bool:
    runs_away = alert.runaway is not None and alert.level != "hint" and not alert.is_over
    return runs_away or alert.rule in ("held", "waiting", "limit")


def _final_question_alert(
    row: Row, session: SessionView, question_in: Callable[[Locator], str], patience: int, now: int
) -> Iterator[Alert]:
    waited = now - row.since
    if row.role != "controller" or not (row.last_words and row.last_reply and session.client):
        return
    is_resting = not any(session.rows[agent].state in AT_WORK for agent in session.active)
    if is_resting and waited < _QUESTION_IS_NEWS_FOR and (question := question_in(row.last_reply)):
        finding, interrupts = f"asks ({age(waited)}): {question}", 0 < patience <= waited
        yield Alert("question", "warning", row.name, finding, "has a question", interrupts, row.since, question)


def last_question(reply: str) -> str:
    """Returns the last question in a reply's final paragraph (with its lead-in, if that is a list), or ""."""
    *earlier, last = reply.strip().split("\n\n")
    is_a_list = re.match(r"([-*]|\d+\.) ", last)
    paragraph = "\n".join([*earlier[-1:], last] if is_a_list else [last]).replace("*", "")
    questions = re.findall(_QUESTION, paragraph[-1000:], re.MULTILINE)
    return clean(questions[-1].strip(), 200) if questions else ""
