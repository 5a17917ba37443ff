"""Which alerts deserve an interruption now: each once per episode, and none from before the watch began."""

from collections.abc import Iterable
from typing import NamedTuple

from tokwatch.core.model.snapshot import Level, SessionView
from tokwatch.core.model.streams import CONTROLLER, AgentKey, agent_key


class Notice(NamedTuple):
    """All of one agent's new alerts, as one message."""

    session: str
    agent: str
    name: str
    level: Level
    message: str
    brief: str


class Episodes:
    def __init__(self) -> None:
        self._watched: set[AgentKey] = set()
        self._announced: set[tuple[object, ...]] = set()

    def take(self, sessions: Iterable[SessionView]) -> list[Notice]:
        """The sessions must have been read in full."""
        notices, watched = [], set[AgentKey]()
        for session in sessions:
            watched.update(agent_key(session.id, agent) for agent in session.active)
            is_watched = agent_key(session.id, CONTROLLER) in self._watched
            for row in session.alarming:
                key = agent_key(session.id, row.id)
                # A limit is the account's, and its alert moves to whichever agent is using most.
                alerts = {
                    (None if alert.rule == "limit" else key, alert.rule, alert.level, alert.episode): alert
                    for alert in row.alerts
                    if alert.interrupts
                }
                new = [alert for episode, alert in alerts.items() if episode not in self._announced]
                self._announced.update(alerts)
                if new and session.live and (is_watched or key in self._watched):
                    message = ". ".join(alert.message for alert in new)
                    notices.append(
                        Notice(session.id, row.id, row.name, new[0].level, message, ", ".join(a.brief for a in new))
                    )
        self._watched = watched
        return notices
