"""Gathers the facts for a hand-over note from a session's transcripts. Tool output is never included."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct, field

from tokwatch.core.model import events
from tokwatch.core.model.snapshot import Row, SessionView, ToolCall
from tokwatch.core.model.streams import CONTROLLER, Locator, Stream
from tokwatch.core.sources.commands import QUOTED, TARGET_LIMIT, makes_git_commit, only_prints
from tokwatch.core.sources.known import Sources
from tokwatch.core.sources.prompts import plan_named_in
from tokwatch.core.store.store import read_batches
from tokwatch.core.store.turns import TurnTracker
from tokwatch.core.tree.plans import PLAN_SKILLS, workflow_skill

_CLEARS_FOLLOWED = 20
_EARLIER_BYTES = 100 << 20  # the most to read of the sessions before a /clear, so that the hook ends in time
_CHECKS = {  # by kind. A `check` or `make` target may do either.
    "tests": "pytest|unittest|jest|vitest|mocha|rspec|c?test|(?<!ruff )check|make",
    "lint or build": "tsc|mypy|pyright|ruff|eslint|lint|typecheck|build|vet|clippy|check|make",
}
_RETRIED = 3  # any other command counts as a check once it has failed this often
_RECENT_PROMPTS = 2  # a failure from before these has most likely been dealt with in some way that we cannot see
_LIST_FORGOTTEN_AFTER = 8  # tool calls. A model often finishes its to-dos and moves on without ticking them off.
_REMOVAL = r"(?i)\b(?:rm|mv|(?:remove|move|rename)-item) [^;&|]*"
_LONGEST_TYPED = 1000  # characters. A plan's name in a longer request is more likely in pasted text.


class UserRequest(Struct):
    event: events.Asked
    is_earlier: bool  # from before the last /clear
    is_from_a_dialog: bool


class ModelText(NamedTuple):
    """Where to find a reply or summary by the model, and how many user requests had come before it."""

    locator: Locator
    requests: int


class SubagentTask(Struct):
    """A task that was given to a subagent, and how far it got."""

    name: str
    agent: str = ""
    state: str = "outcome unknown"
    edits: list[str] = []
    is_earlier: bool = False
    report: Locator | None = None


class FailedCommand(NamedTuple):
    command: events.ToolStarted
    times: int


class HandoverFacts(Struct):
    requests: list[UserRequest] = []
    plan_file: str = ""
    plan_skill: str = ""  # empty once the plan has been closed
    plan_is_earlier: bool = False
    jobs: dict[str, SubagentTask] = {}  # by agent, or by dispatch while the agent is unknown
    to_dos: list[events.ToDo] = []
    tracker: TurnTracker = field(default_factory=lambda: TurnTracker(keeps_all_calls=True))  # of all the agents' calls
    replies: list[ModelText] = []  # the last words before each prompt or wake-up, and the last of all
    summary: ModelText | None = None
    calls_since_reply: int = 0
    calls_since_to_dos: int = 0
    requests_before_to_dos: int = 0

    def take_back(self, kept: int) -> None:
        """Applies an undo: keeps the user's first `kept` requests, and drops later ones and the replies to them."""
        del self.requests[kept:]
        self.replies = [reply for reply in self.replies if reply.requests <= kept]
        self.summary = self.summary if self.summary and self.summary.requests <= kept else None

    def prompts(self) -> list[int]:
        """Returns the indexes of the user's requests that were typed as prompts, and not as answers in a dialog."""
        return [place for place, request in enumerate(self.requests) if not request.is_from_a_dialog]

    def calls_in_order(self) -> list[ToolCall]:
        return sorted(self.tracker.tool_calls.values(), key=lambda call: call.start.time)

    def files(self) -> dict[str, bool]:
        """Maps each file that was read or edited to whether it was edited, the most recently touched first.

        A file is left out if a later command may have deleted or moved it.
        """
        edited = {path: True for job in self.jobs.values() for path in job.edits}
        for call in self.calls_in_order():
            kind, target = call.start.kind, call.start.target
            if kind in ("read", "edit") and target and call.outcome in ("ok", "running"):
                edited[target] = edited.pop(target, False) or kind == "edit"
            elif kind == "shell" and call.outcome != "refused":
                words = " ".join(re.findall(_REMOVAL, target)).replace("\\", "/").split()
                if gone := tuple("/" + word.strip("\"'/").removeprefix("./") for word in words):
                    edited = {path: was for path, was in edited.items() if not path.replace("\\", "/").endswith(gone)}
        return dict(reversed(edited.items()))

    def failed_checks(self) -> list[FailedCommand]:
        """Returns the recent tests, linters and builds that failed, latest first, unless they may have passed since."""
        prompts = self.prompts()[-_RECENT_PROMPTS:]
        since = self.requests[prompts[0]].event.time if prompts else 0
        failing: dict[str, FailedCommand] = {}
        for call in self.calls_in_order():
            command = call.start.target
            if call.start.kind != "shell" or call.start.time < since:
                continue
            bare = re.sub(QUOTED, "", command.partition("<<")[0])
            checks = [kind for kind, names in _CHECKS.items() if re.search(rf"(?<![\w.=-])({names})(?![\w./])", bare)]
            checks = [] if only_prints(command) else checks or [command]
            if call.outcome == "failed" and checks:
                before = failing.pop(checks[0], None)
                times = before.times + 1 if before and before.command.target == command else 1
                failing[checks[0]] = FailedCommand(call.start, times)
            elif call.outcome != "failed" and (makes_git_commit(command) or len(command) >= TARGET_LIMIT):
                failing.clear()  # the end of a long command, which is cut off, may be the check that passed
            elif call.outcome == "ok":
                for check in failing.keys() & checks:
                    if not command.startswith(f"{failing[check].command.target} "):  # only a part of it passed
                        del failing[check]
        return [failure for kind, failure in reversed(failing.items()) if kind in _CHECKS or failure.times >= _RETRIED]


def gather_facts(sources: Sources, session: SessionView, agent: str) -> HandoverFacts:
    found, row = HandoverFacts(), session.rows[agent]
    if agent == CONTROLLER:
        _add_earlier_sessions(found, sources, session)
    for stream, name in row.streams:
        _add_agent_events(found, stream, _events_of(sources, stream, name), is_earlier=False)
    found.to_dos = list(row.to_dos) or found.to_dos
    has_moved_on = len(found.requests) > found.requests_before_to_dos or not found.calls_since_reply
    is_kept_up = not has_moved_on and any(to_do.status == "completed" for to_do in found.to_dos)
    if not is_kept_up and found.calls_since_to_dos > _LIST_FORGOTTEN_AFTER:
        found.to_dos = []
    descendants = {agent}
    for each in (session.rows[name] for name in session.order):
        if each.id != agent and each.role != "helper" and (agent == CONTROLLER or each.parent in descendants):
            descendants.add(each.id)
            _add_subagent(found, sources, each)
    # A dispatch of this session that has no row never began, or has its row under another id.
    found.jobs = {key: job for key, job in found.jobs.items() if job.is_earlier or key in descendants}
    return found


def _events_of(sources: Sources, stream: Stream, name: str = events.OWN, whole: bool = True) -> Iterator[events.Event]:
    with suppress(OSError):
        for batch in read_batches(sources.of(stream), stream, "all", with_requests=True):
            yield from (event for event in batch.events if event.agent == name)
            if not whole:
                break


def _add_earlier_sessions(found: HandoverFacts, sources: Sources, session: SessionView) -> None:
    source, chain = sources.of_harness(session.traits.harness), [session.id]
    while len(chain) <= _CLEARS_FOLLOWED and (before := source.predecessor(chain[-1])) and before not in chain:
        chain.append(before)
    streams = [stream for each in chain[1:] for stream in source.streams(each) if stream.session == each]
    controllers = [stream for stream in streams if stream.kind == "controller"]
    agents = [stream for stream in streams if stream.kind == "agent" and stream.agent not in session.rows]
    affordable, spent = set(), 0
    for stream in (*controllers, *agents):
        with suppress(OSError):
            spent += source.version(stream).size
            if spent <= _EARLIER_BYTES:
                affordable.add(stream)
    for stream in reversed(controllers):
        _add_agent_events(found, stream, _events_of(sources, stream, whole=stream in affordable), is_earlier=True)
    for stream in reversed(agents):
        if stream in affordable and (job := found.jobs.get(stream.agent)):
            _add_earlier_subagent(found, job, _events_of(sources, stream))


def _add_agent_events(found: HandoverFacts, stream: Stream, happened: Iterator[events.Event], is_earlier: bool) -> None:
    dispatched: dict[str, SubagentTask] = {}
    to_dos: dict[str, events.ToDo] = {}
    result_at = -1  # what the user puts into a dialog is logged in the tool's result
    has_spoken = False  # since it was last prompted or woken
    for event in happened:
        found.tracker.track(event)
        if isinstance(event, (events.Asked, events.Prompted, events.Ended, events.PromptsUndone)):
            has_spoken = False
        match event:
            case events.ToolEnded():
                result_at = event.at
            # What the user tells /compact is no work to do, and is logged after the summary that it led to.
            case events.Asked() if not event.words.startswith("/compact "):
                _add_user_request(found, UserRequest(event, is_earlier, is_from_a_dialog=event.at == result_at))
            case events.PromptsUndone() if event.prompts > 0 and found.requests:
                found.take_back(min(found.prompts()[-event.prompts :], default=0))
            case events.ReplyText():
                if has_spoken:
                    found.replies.pop()
                found.replies.append(ModelText(Locator(stream, event.at), len(found.requests)))
                found.calls_since_reply, has_spoken = 0, True
            case events.Summarized():
                found.summary = ModelText(Locator(stream, event.at), len(found.requests))
            case events.ToolStarted():
                found.calls_since_reply += 1
                found.calls_since_to_dos += 1
            case events.SkillInvoked() if skill := workflow_skill(event.name):
                found.plan_skill = event.name if skill in PLAN_SKILLS else ""
                found.plan_file = (event.plan_file or found.plan_file) if found.plan_skill else ""
                found.plan_is_earlier = is_earlier
            case events.Dispatched():
                found.jobs[event.use_id] = SubagentTask(event.description, is_earlier=is_earlier)
                dispatched[event.use_id] = found.jobs[event.use_id]
            case events.Launched() if job := found.jobs.pop(event.use_id, None):
                job.agent = event.agent_id
                found.jobs[event.agent_id] = job
            case events.EndReport() if job := found.jobs.get(event.about) or dispatched.get(event.about):
                job.state = event.ending
            case events.ToDosListed():
                event.apply_to(to_dos)
                found.to_dos = list(to_dos.values())
                found.calls_since_to_dos, found.requests_before_to_dos = 0, len(found.requests)


def _add_user_request(found: HandoverFacts, request: UserRequest) -> None:
    words, follows = request.event.words, request.event.follows
    for place, other in enumerate(found.requests):
        if follows and (other.event.time, other.event.words) == (request.event.time, words):
            return  # a transcript may repeat its lines
        if follows and other.event.follows == follows:  # the user rewound to it, or edited it and sent it again
            found.take_back(place)
    if not found.requests or found.requests[-1].event.words != words:
        found.requests.append(request)
    path = plan_named_in(words) if len(words) <= _LONGEST_TYPED else ""
    is_under_way = found.plan_skill and found.plan_file and found.plan_is_earlier == request.is_earlier
    if path and not is_under_way and re.search(rf"(?<![^\s@`(]){re.escape(path)}", words):
        found.plan_skill = found.plan_skill if found.plan_file in ("", path) else ""
        found.plan_file, found.plan_is_earlier = path, request.is_earlier


def _add_earlier_subagent(found: HandoverFacts, job: SubagentTask, happened: Iterator[events.Event]) -> None:
    ending = ""
    for event in happened:
        call = found.tracker.track(event)
        if call and call.start.kind == "edit" and call.outcome == "ok" and call.start.target not in job.edits:
            job.edits.append(call.start.target)
        elif isinstance(event, events.Ended):
            ending = event.ending
        elif isinstance(event, events.Replied):
            ending = "done" if event.ends_turn else ""
    job.state = ending or job.state  # a client may report a stopped agent as completed


def _add_subagent(found: HandoverFacts, sources: Sources, row: Row) -> None:
    found.jobs.pop(row.id, None)
    state = row.state if row.ended or row.state == "idle" else "running"
    found.jobs[row.id] = SubagentTask(row.name, row.id, state, [path for path, _ in row.edits], report=row.last_reply)
    found.tracker.tool_calls |= {call.start.id: call for call in row.recent}
    if row.failing and row.state != "done":  # its recent calls may not hold every failure
        for stream, name in row.streams:
            for event in _events_of(sources, stream, name):
                found.tracker.track(event)
