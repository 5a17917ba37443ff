"""What came into one agent's context before each of its turns, and under which name it is charged."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from tokwatch.core.model import events
from tokwatch.core.model.calls import TURN
from tokwatch.core.model.profile import MODEL_OUTPUT, OTHER, OWN_PARTS, PROMPTS, START_UP, Origin, server_name
from tokwatch.core.model.snapshot import ToolCall
from tokwatch.core.model.streams import Locator, Stream
from tokwatch.core.profile.tree import (
    AGENT_TYPES,
    INSTRUCTION_FILES,
    MCP_PREFIX,
    MCP_SERVERS,
    SKILLS,
    LoadKind,
    Path,
)
from tokwatch.core.projects import in_main_checkout

SUMMARY = (MODEL_OUTPUT, "compaction summaries")
REMINDERS = (OTHER, "reminders")
_ANSWERS, _OTHER_CALLS = (MODEL_OUTPUT, "answers"), (MODEL_OUTPUT, "other tool calls")
_OUTPUT = {
    "edit": (MODEL_OUTPUT, "edits"),
    "shell": (MODEL_OUTPUT, "commands"),
    "dispatch": (MODEL_OUTPUT, "briefs for subagents"),
}
_SENDERS = {"user": "from you", "agent": "from other agents", "client": "from the client"}
_GROUPS = {
    "tool schemas": "built-in tools",
    "deferred tool names": "built-in tools",
    "instructions": INSTRUCTION_FILES,
    "MCP tool schemas": MCP_SERVERS,
    "MCP tool names": MCP_SERVERS,
    "MCP instructions": MCP_SERVERS,
    "skill listing": SKILLS,
    "agent listing": AGENT_TYPES,
}
# A record of these tells their whole size, which replaces what an earlier one said.
_RESTATED = ("system prompt", "tool schemas", "MCP tool schemas", "other instructions")
_FRAME = 60  # characters' worth of tokens around a tool's result, even an empty one


class Step(Struct, gc=False):
    """A turn, with what came in since the one before."""

    time: int = 0
    context: int = 0
    output: int = 0
    written: int = 0  # the size of its reply, where `output` may be a placeholder
    output_path: Path = _ANSWERS
    after_compaction: bool = False
    arrivals: list[tuple[Path, int]] = []  # each with its size
    uses: list[tuple[LoadKind, str]] = []  # by its own reply, or by the prompt before it


class Arrivals:
    def __init__(self, agent: str = "", copied_turns: int = 0) -> None:
        """With an agent's id, each tool call is a part of its own."""
        self.origins: dict[Path, tuple[str, Origin]] = {}
        self._agent, self._copied_turns = agent, copied_turns
        self._steps: dict[int, Step] = defaultdict(Step)
        self._turns: dict[str, int] = {}
        self._tools: dict[str, tuple[int, Stream, events.ToolStarted]] = {}  # each after so many turns
        self._ended: set[str] = set()
        self._launches: dict[str, str] = {}  # by agent, the tool call that launched it
        self._skills: dict[str, Path] = {}  # by the tool call that invoked it
        self._invoked: Path | None = None  # the skill or command whose text comes next
        self._cwd = ""
        self._stated: dict[tuple[str, str], int] = {}

    @property
    def steps(self) -> list[Step]:
        return [self._steps[index] for index in range(len(self._turns))]

    def take(self, stream: Stream, found: Iterable[events.Event]) -> None:
        for event in found:
            if type(event) is events.Replied:
                self._reply(event)
            elif type(event) is events.ToolStarted:
                self._tool_started(stream, event)
            elif type(event) is events.ToolEnded:
                self._tool_ended(stream, event)
            elif type(event) is events.Loaded:
                self._loaded(event)
            elif type(event) is events.Wrote:
                self._steps[len(self._turns) - 1].written += event.size
            elif type(event) is not events.Said:
                self._other(event)

    def _arrive(self, path: Path, size: int) -> None:
        self._steps[len(self._turns)].arrivals.append((path, size))

    def _reply(self, reply: events.Replied) -> None:
        if reply.label.kind != TURN or reply.at < 0:  # an undone turn has no place in the stream
            return
        index = self._turns.get(reply.id)
        if index is None:
            index = self._turns[reply.id] = len(self._turns)
            self._steps[index].time, self._invoked = reply.time, None
        step, usage = self._steps[index], reply.usage
        step.context = usage.context or step.context
        if usage.output > step.output:
            step.output = usage.output

    def _tool_started(self, stream: Stream, tool: events.ToolStarted) -> None:
        if tool.id in self._tools:
            return
        turn = len(self._turns) + tool.before_usage
        self._tools[tool.id] = turn, stream, tool
        step = self._steps[turn - 1]
        if step.output_path in (_ANSWERS, _OTHER_CALLS):
            step.output_path = _OUTPUT.get(tool.kind, _OTHER_CALLS)
        if served := _served(tool.name):
            step.uses.append(("mcp", served.server))
        elif "McpResource" in tool.name:
            step.uses.append(("mcp", server_name(tool.target)))

    def _tool_ended(self, stream: Stream, end: events.ToolEnded) -> None:
        if end.id in self._ended:
            return
        self._ended.add(end.id)
        if end.id not in self._tools:
            self._arrive((OTHER, "results of calls that are not in the transcript"), end.size + _FRAME)
            return
        turn, began_in, tool = self._tools[end.id]
        path, self._invoked = self._path_of(tool), self._skills.get(end.id)
        if self._agent:
            path = (*path, f"{self._agent} {end.id}")
            call = ToolCall(turn - self._copied_turns, tool, end)
            places = Locator(began_in, tool.at, tool.id), Locator(stream, end.at, end.id)
            name = f"turn {call.turn}" if call.turn > 0 else "before the fork"
            self.origins[path] = name, Origin(self._agent, call, *places)
            self._invoked = self._invoked and path
        self._steps[max(turn, len(self._turns))].arrivals.append((path, end.size + _FRAME))

    def _loaded(self, loaded: events.Loaded) -> None:
        part, name, size = loaded.part, in_main_checkout(loaded.name, self._cwd), loaded.size
        match part:
            case "summary":
                self._arrive(SUMMARY, size)
            case "notices":
                self._arrive(self._invoked or (OTHER, "notices"), size)
            case "attached file":
                self._arrive((PROMPTS, "attached files", name), size)
            case "queued prompt":
                self._arrive((PROMPTS, "sent in mid-turn"), size)
            case "reminder":
                self._arrive((*REMINDERS, name) if self._turns else (START_UP, "reminders", name), size)
            case _:
                self._start_up(part, name, size)

    def _start_up(self, part: str, name: str, size: int) -> None:
        path = (START_UP, _GROUPS.get(part, part), name) if name else (START_UP, _GROUPS.get(part, part))
        if part not in _RESTATED:
            self._arrive(path, size)
        elif (more := size - self._stated.get((part, name), 0)) > 0:
            # The first request's tools are logged only after its reply.
            is_first = len(self._turns) < 2
            self._stated[part, name] = size
            self._steps[0 if is_first else len(self._turns)].arrivals.append((path, more))

    def _other(self, event: events.Event) -> None:
        match event:
            case events.Opened():
                self._cwd = event.cwd
            case events.Prompted():
                invoked = self._invoked if event.sender == "client" else None
                self._arrive(invoked or (PROMPTS, _SENDERS[event.sender]), event.size)
                self._invoked = invoked
            case events.Launched():
                self._launches[event.agent_id] = event.use_id
            case events.Dispatched() if event.agent_type:
                turn = self._tools[event.use_id][0] if event.use_id in self._tools else len(self._turns)
                self._steps[turn - 1].uses.append(("agent type", event.agent_type))
            case events.Reported(route="delivered"):
                launch = self._tools.get(self._launches.get(event.about, event.about))
                self._arrive(self._path_of(launch[2]) if launch else (PROMPTS, "news of background tasks"), event.size)
            case events.Invoked() if event.record_id in self._tools:
                turn, _, tool = self._tools[event.record_id]
                self._skills[tool.id] = self._path_of(tool)
                self._steps[turn - 1].uses.append(("skill", event.name))
            case events.Invoked():
                self._invoked = (PROMPTS, "slash commands", event.name)
                self._arrive(self._invoked, len(event.name) + len(event.arguments) + _FRAME)
                served = _served(event.name)
                self._steps[len(self._turns)].uses.append(("mcp", served.server) if served else ("skill", event.name))
            case events.Compacted():
                step, self._invoked = self._steps[len(self._turns)], None
                step.after_compaction = True
                step.arrivals = [arrival for arrival in step.arrivals if arrival[0][0] == START_UP]

    def _path_of(self, tool: events.ToolStarted) -> Path:
        if tool.polls in self._tools:  # what a poll brings is its command's output
            tool = self._tools[tool.polls][2]
        if served := _served(tool.name):
            return MCP_PREFIX + served.server, served.name or tool.target
        name = f"{tool.name} tool" if tool.name in OWN_PARTS else tool.name or "unnamed tool"
        if tool.kind in ("read", "edit") and tool.target:
            return name, in_main_checkout(tool.target, self._cwd)
        return (name, tool.target) if tool.target else (name,)


class _Served(NamedTuple):
    server: str
    name: str


def _served(full_name: str) -> _Served | None:
    """None unless it names a tool or a prompt of an MCP server."""
    if not full_name.startswith("mcp__"):
        return None
    server, _, name = full_name.removeprefix("mcp__").partition("__")
    return _Served(server, name)
