"""Each agent's state, from the newest evidence about it."""

from collections import Counter
from typing import Literal, NamedTuple

from tokwatch.core.claude.tools import describe
from tokwatch.core.read.calls import TIME
from tokwatch.core.tree.liveness import Presence
from tokwatch.core.tree.session import Agent
from tokwatch.core.words import SECOND

State = Literal["running", "waiting", "idle", "done", "failed", "stopped"]
AT_WORK = ("running", "waiting")
ENDED = ("done", "failed", "stopped")
_FLUSH_TAKES = 2 * SECOND


class Status(NamedTuple):
    state: State
    doing: str
    since: int
    silence_explained: bool = True


def statuses(controller: Agent, subagents: list[Agent], presence: Presence) -> dict[str, Status]:
    """Subagents that are known to have ended may be left out."""
    found = {agent.id: _subagent_status(agent, presence) for agent in subagents}
    working = [agent for agent in subagents if found[agent.id].state in AT_WORK]
    children = Counter(agent.parent for agent in working)
    found[controller.id] = _controller_status(controller, presence, len(working))
    for agent in (controller, *working):
        status = found[agent.id]
        if children[agent.id] and status.state == "running":
            pending = agent.track.activity.pending
            blocked = bool(pending) and all(tool.kind in ("dispatch", "poll") for tool in pending)
            doing = f"waiting on {children[agent.id]}" if blocked else status.doing
            found[agent.id] = status._replace(doing=doing, silence_explained=True)
    client = presence.client
    if client and client.status == "waiting":
        # The registry says that the client waits for the user, but not on whose behalf.
        asking = [
            agent
            for agent in (controller, *working)
            if found[agent.id].state in AT_WORK and any(t.kind != "dispatch" for t in agent.track.activity.pending)
        ]
        for agent in asking:
            found[agent.id] = found[agent.id]._replace(silence_explained=True)
        prompted = client.status_since + _FLUSH_TAKES
        agent = max(
            asking, key=lambda a: (a.track.activity.time <= prompted, a.track.activity.time), default=controller
        )
        found[agent.id] = Status("waiting", client.waiting_for or "needs you", found[agent.id].since)
    return found


def _subagent_status(agent: Agent, presence: Presence) -> Status:
    activity, meta, report = agent.track.activity, agent.meta, agent.report
    since = activity.time or agent.started
    own = activity.ended
    if own and own.ending != "done":
        return Status(own.ending, own.reason, since)
    if report and report.time and report.time < activity.woke:
        report = None
        meta = meta._replace(finished=False, stopped_by_user=False)  # it was resumed after that report
    if agent.role == "teammate" and own:
        return Status("idle", "", since)
    if own:
        # A stream that was cut can end in a made-up `end_turn`, so a report from that same moment may know better.
        return Status("failed" if report and report.ending == "failed" else "done", "", since)
    if report:
        return Status(report.ending, "", since)
    if meta.stopped_by_user or meta.finished:
        modified = max((part.digest.modified for part in agent.parts), default=0)
        wrote_since = min(activity.woke, modified - _FLUSH_TAKES) > meta.written
        if not wrote_since:
            return Status("stopped" if meta.stopped_by_user else "done", "", since)
    client = presence.client
    if agent.role == "helper" and (agent.track.ids or not presence.live):
        return Status("done", "", since)
    goes_on_elsewhere = bool(agent.parts) and agent.parts[-1].session in presence.live_kin
    if not goes_on_elsewhere and (not presence.live or (client and since < client.started)):
        return Status("stopped", "client gone", since)
    return _at_work(agent, since)


def _controller_status(controller: Agent, presence: Presence, working_agents: int) -> Status:
    track, client = controller.track, presence.client
    activity = track.activity
    since = activity.time or controller.started or (client.started if client else 0)
    own = activity.ended
    if not presence.live:
        if own:
            return Status(own.ending, own.reason, since)
        unanswered = activity.asked or activity.woke > 0
        wrote_a_reply = track.ids and not activity.asked and activity.woke == track.calls.value(-1, TIME)
        return (
            Status("stopped", "client gone", since) if unanswered and not wrote_a_reply else Status("done", "", since)
        )
    rests = client is not None and (
        since < client.started or (client.status == "idle" and client.status_since >= activity.time)
    )
    if own or rests or not activity.time:
        if working_agents:
            return Status("idle", f"waiting on {working_agents}", since)
        return Status("idle", own.reason if own else "", since)
    return _at_work(controller, since)


def _at_work(agent: Agent, since: int) -> Status:
    pending = agent.track.activity.pending
    if not pending:
        return Status("running", "thinking", since, silence_explained=False)
    if any(tool.kind == "question" for tool in pending):
        return Status("waiting", "asks you", since)
    doing = describe(pending[0]) + (f" +{len(pending) - 1}" if len(pending) > 1 else "")
    return Status("running", doing, since, any(tool.kind not in ("quick", "edit") for tool in pending))
