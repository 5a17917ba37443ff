"""Remembers alerts: which have been notified already, and past waits and stalls, which no transcript records."""

from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from tokwatch.core.model.snapshot import Alert, Level, Row, SessionView, Snapshot
from tokwatch.core.model.streams import CONTROLLER, AgentKey, agent_key
from tokwatch.core.settings import Thresholds
from tokwatch.core.words import age

# A limit is the account's, and a respawn its project's, so their alerts move from row to row.
_MOVING = ("limit", "respawning")


class Notice(NamedTuple):
    """A notification: all of one agent's new alerts, as one message."""

    session: str
    agent: str
    name: str
    level: Level
    message: str
    brief: str
    key: str = ""  # the same in every monitor, and in the hook


class PastAlert(NamedTuple):
    rule: str
    time: int  # when it was raised
    until: int  # when it cleared; zero if it has not
    text: str  # it follows the agent's name


class AlertAnnouncer:
    """Picks the alerts to notify the user of: each only once, and none from before monitoring began."""

    def __init__(self) -> None:
        self._watched: set[AgentKey] = set()
        self._announced: set[str] = set()
        self._watches_elsewhere = False

    def take(self, sessions: Iterable[SessionView]) -> list[Notice]:
        """Returns a notification for each agent with alerts not yet announced. The sessions must be fully read."""
        notices, watched = [], set[AgentKey]()
        for session in sessions:
            watched.update(agent_key(session.id, agent) for agent in session.active)
            is_watched = agent_key(session.id, CONTROLLER) in self._watched
            for row in session.alarming:
                key, new = agent_key(session.id, row.id), self._claim_new_alerts(session, row)
                respawns = bool(self._watched) and any(alert.rule == "respawning" for alert in new)
                if respawns or (new and session.live and (is_watched or key in self._watched)):
                    notices.append(_notice(session, row, new))
        self._watched = watched
        return notices

    def off_screen_notices(self, snapshot: Snapshot) -> list[Notice]:
        """Returns a notification for each agent with alerts not yet announced, in the live sessions off screen."""
        notices = []
        for other in snapshot.elsewhere:
            if (new := self._claim_new_alerts(*other)) and self._watches_elsewhere:
                notice = _notice(*other, new)
                notices.append(notice._replace(name=other.project, message=f"{other.project}: {notice.message}"))
        self._watches_elsewhere = snapshot.has_read_elsewhere
        return notices

    def _claim_new_alerts(self, session: SessionView, row: Row) -> list[Alert]:
        alerts = {_key_of(agent_key(session.id, row.id), alert): alert for alert in row.alerts if alert.interrupts}
        new = [alert for episode, alert in alerts.items() if episode not in self._announced]
        self._announced.update(alerts)
        return new


def _notice(session: SessionView, row: Row, alerts: list[Alert]) -> Notice:
    message, brief = ". ".join(alert.message for alert in alerts), ", ".join(alert.brief for alert in alerts)
    key = _key_of(agent_key(session.id, row.id), alerts[0])
    return Notice(session.id, row.id, row.name, alerts[0].level, message, brief, key)


def _key_of(agent: AgentKey, alert: Alert) -> str:
    if alert.rule == "held":
        return f"{alert.episode:08x}"  # the hold's name
    about = None if alert.rule in _MOVING else agent, alert.rule, alert.level, alert.episode
    return f"{crc32(ascii(about).encode()):08x}"


class PastWaitLog:
    """Remembers the permission prompts and stalls that the monitor saw end, as a transcript does not show them.

    Only one thread may record snapshots, with `take`. Any thread may read an agent's past alerts, with `of`.
    """

    def __init__(self, limits: Thresholds) -> None:
        self._limits = limits
        self._open: dict[tuple[str, str, str, int], Row] = {}  # by session, agent, rule and start
        self._ended: dict[AgentKey, tuple[PastAlert, ...]] = {}

    def take(self, snapshot: Snapshot) -> None:
        before = self._open
        self._open = {
            (session.id, row.id, alert.rule, alert.episode): row
            for session in snapshot.sessions
            for row in session.alarming
            for alert in row.alerts
            if alert.rule == "stalled" or (alert.rule == "waiting" and not _asks_a_question(row))
        }
        shown = {session.id for session in snapshot.sessions}  # how a silence went on in any other is not known
        for (session, agent, rule, began), row in before.items():
            if (session, agent, rule, began) not in self._open and session in shown:
                alert = past_wait_alert(began, snapshot.now, row.need, self._limits)
                if rule == "stalled":
                    text = f"was silent for {age(snapshot.now - began)}"
                    alert = PastAlert(rule, began + self._limits.stalled, snapshot.now, text)
                self._ended[agent_key(session, agent)] = (*self.of(session, agent), alert)

    def of(self, session: str, agent: str) -> tuple[PastAlert, ...]:
        return self._ended.get(agent_key(session, agent), ())


def past_wait_alert(asked: int, answered: int, need: str, limits: Thresholds) -> PastAlert:
    return PastAlert("waiting", asked + limits.waiting, answered, f"waited {age(answered - asked)} for your {need}")


def _asks_a_question(row: Row) -> bool:
    """Whether the agent has asked the user a question that is still unanswered. Transcripts do log such waits."""
    return any(call.start.kind == "question" and call.end is None for call in row.recent)
