"""Each agent's state, from the newest evidence about it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tokwatch.core.model.calls import TIME
from tokwatch.core.model.events import Ended, Reading
from tokwatch.core.model.snapshot import AT_WORK, Need, State, describe_limit
from tokwatch.core.sources.commands import describe
from tokwatch.core.store.logs import ReportedEnding
from tokwatch.core.tree.presence import SessionLiveness
from tokwatch.core.tree.session import Agent
from tokwatch.core.words import SECOND

_STOPPED_BY = {"guard": "by tokwatch", "other hook": "by a hook"}
_FLUSH_TAKES = 2 * SECOND
_UNNAMED_ERROR = "an error that the client did not name"
_QUICK_TOOLS = ("read", "search", "edit", "to-do")


class Status(NamedTuple):
    """An agent's state and what it is doing. The fields are copied to `Row`, which documents them."""

    state: State
    doing: str
    since: int
    silence_explained: bool = True
    waits_for: int = 0
    limit: Reading | None = None
    asked_at: int = 0
    failure: str = ""
    is_thinking: bool = False
    need: Need = "answer"
    need_is_guessed: bool = False
    was_interrupted: bool = False
    was_stopped_by_the_guard: bool = False


def statuses(controller: Agent, subagents: list[Agent], presence: SessionLiveness, now: int) -> dict[str, Status]:
    """Returns the status of the controller and each subagent, by id. Ended subagents need not be passed."""
    found = {agent.id: _subagent_status(agent, presence, now) for agent in subagents}
    working = [agent for agent in subagents if found[agent.id].state in AT_WORK]
    children = Counter(agent.parent for agent in working)
    found[controller.id] = _controller_status(controller, presence, len(working), now)
    for agent, below in Counter(above for each in working for above in _ancestors(each)).items():
        if agent.id in found and found[agent.id].state == "done" and not _current_report(agent):
            # It has replied, but the client holds that back, and wakes it when its own agents end.
            found[agent.id] = _waiting_on_subagents(below, found[agent.id]._replace(state="idle"))
    for agent in (controller, *working):
        status, pending = found[agent.id], agent.log.pending.values()
        if children[agent.id] and status.state == "running":
            if pending and all(tool.kind in ("dispatch", "poll") for tool in pending):
                status = _waiting_on_subagents(children[agent.id], status)
            found[agent.id] = status._replace(silence_explained=True)
    client = presence.client
    if client and client.status == "waiting":
        # The client says that it waits for the user, but not on whose behalf.
        asking = [
            agent
            for agent in (controller, *working)
            if found[agent.id].state in AT_WORK and any(tool.kind != "dispatch" for tool in agent.log.pending.values())
        ]
        for agent in asking:
            found[agent.id] = found[agent.id]._replace(silence_explained=True)
        prompted = client.status_since + _FLUSH_TAKES
        candidates = [agent for agent in asking if agent.log.last_active <= prompted] or asking
        agent = max(candidates, key=lambda agent: agent.log.last_active, default=controller)
        is_guessed = len(candidates) > 1 and found[agent.id].state != "waiting"
        doing = ("probably " if is_guessed else "") + (client.waiting_for or "needs you")
        need: Need = "permission" if client.asks_permission else "answer"
        since = found[agent.id].since
        asked_at = max(since, client.status_since)
        found[agent.id] = Status("waiting", doing, since, asked_at=asked_at, need=need, need_is_guessed=is_guessed)
    return found


def _ancestors(agent: Agent) -> Iterator[Agent]:
    while agent.above:
        agent = agent.above
        yield agent


def _current_report(agent: Agent) -> ReportedEnding | None:
    """Returns the agent's ending as reported to its parent, or None if the agent has been active again since."""
    return None if agent.report and 0 < agent.report.time < agent.log.woke else agent.report


def _waiting_on_subagents(agents: int, status: Status) -> Status:
    return status._replace(doing=f"waiting on {agents}", waits_for=agents)


def _status_from_ending(state: State, ended: Ended, since: int, now: int) -> Status:
    reason = describe_limit(ended.limit, now) if ended.limit else _STOPPED_BY.get(ended.stopped_by, ended.reason)
    failure = ""
    if ended.ending == "failed":
        failure = reason if ended.limit else ended.error or reason or _UNNAMED_ERROR
    elif ended.stopped_by:
        failure = f"stopped {reason}"
        reason = failure if state == "idle" else reason  # nothing else on a live controller's row says "stopped"
    by_user = ended.ending == "stopped" and not ended.stopped_by
    status = Status(state, reason, since, limit=ended.limit, failure=failure, was_interrupted=by_user)
    return status._replace(was_stopped_by_the_guard=ended.stopped_by == "guard")


def _subagent_status(agent: Agent, presence: SessionLiveness, now: int) -> Status:
    log, facts, report = agent.log, agent.facts, _current_report(agent)
    since, own = log.last_active or agent.started, log.ended
    if own and own.ending != "done":
        return _status_from_ending(own.ending, own, since, now)
    was_resumed = report is not agent.report
    if agent.role == "teammate" and own:
        return Status("idle", "", since)
    # A stream that was cut can end in a made-up final reply, so a report from that same moment may know better.
    if report and report.ending == "failed":
        return Status("failed", "", since, failure=_UNNAMED_ERROR)
    if ended := own or report:
        return Status(ended.ending, "", since)
    if (facts.stopped_by_user or facts.finished) and not was_resumed:
        modified = max((part.stream_log.version.modified for part in agent.parts), default=0)
        wrote_since = min(log.woke, modified - _FLUSH_TAKES) > facts.written
        if not wrote_since:
            return Status("stopped" if facts.stopped_by_user else "done", "", since)
    client = presence.client
    if agent.role == "helper" and (log.ids or not presence.live):
        return Status("done", "", since)
    goes_on_elsewhere = bool(agent.parts) and agent.parts[-1].session in presence.live_elsewhere
    if log.exited or (not goes_on_elsewhere and (not presence.live or (client and since < client.started))):
        return Status("stopped", "client gone", since)
    return _working_status(agent, since)


def _controller_status(controller: Agent, presence: SessionLiveness, working_agents: int, now: int) -> Status:
    log, client = controller.log, presence.client
    since, own = log.last_active or controller.started or (client.started if client else 0), log.ended
    if not presence.live:
        if own:
            return _status_from_ending(own.ending, own, since, now)
        wrote_a_reply = log.ids and not log.used_a_tool and log.woke == log.calls.value(-1, TIME)
        return Status("stopped", "client gone", since) if log.woke and not wrote_a_reply else Status("done", "", since)
    rests = client is not None and (
        since < client.started or (client.status == "idle" and client.status_since >= log.last_active)
    )
    if own or rests or not log.last_active:
        status = _status_from_ending("idle", own, since, now) if own else Status("idle", "", since)
        return _waiting_on_subagents(working_agents, status) if working_agents else status
    return _working_status(controller, since)


def _working_status(agent: Agent, since: int) -> Status:
    pending = list(agent.log.pending.values())
    if not pending:
        return Status("running", "thinking", since, silence_explained=False, is_thinking=True)
    if any(tool.kind == "question" for tool in pending):
        return Status("waiting", "asks you", since, asked_at=since)
    doing = describe(pending[0]) + (f" +{len(pending) - 1}" if len(pending) > 1 else "")
    return Status("running", doing, since, any(tool.kind not in _QUICK_TOOLS for tool in pending))
