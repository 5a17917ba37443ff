"""Lists what entered an agent's context before each turn (prompts, tool results, files), by profile category."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model import events
from tokwatch.core.model.fixes import LoadKind
from tokwatch.core.model.profile import MODEL_OUTPUT, OTHER, OWN_PARTS, PROMPTS, START_UP, ToolCallOrigin
from tokwatch.core.model.snapshot import ToolCall
from tokwatch.core.model.streams import Locator, Stream
from tokwatch.core.profile.tree import AGENT_TYPES, INSTRUCTION_FILES, MCP_PREFIX, MCP_SERVERS, SKILLS, Path
from tokwatch.core.projects import in_main_checkout
from tokwatch.core.store.turns import TurnTracker

SUMMARY = (MODEL_OUTPUT, "compaction summaries")
REMINDERS = (OTHER, "reminders")
_ANSWERS, _OTHER_CALLS = (MODEL_OUTPUT, "answers"), (MODEL_OUTPUT, "other tool calls")
_OUTPUT = {
    "edit": (MODEL_OUTPUT, "edits"),
    "shell": (MODEL_OUTPUT, "commands"),
    "dispatch": (MODEL_OUTPUT, "briefs for subagents"),
}
_SENDERS = {"user": "from you", "agent": "from other agents", "client": "from the client"}
_SENDERS |= {"timer": "from timers", "hook": "from hooks"}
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


class ProfileTurn(Struct, gc=False):
    """A turn, with what came into the context since the turn before."""

    call_id: str = ""
    time: int = 0
    context: int = 0
    output: int = 0
    written: int = 0  # the size of its reply, where `output` may be a placeholder
    output_path: Path = _ANSWERS
    after_compaction: bool = False
    arrivals: list[tuple[Path, int]] = []  # each with its size
    uses: list[tuple[LoadKind, str]] = []  # by its own reply, or by the prompt before it


class ContextArrivals:
    def __init__(self, agent: str = "", copied_turns: int = 0) -> None:
        """Collects what enters one agent's context. If `agent` is given, each tool call gets its own profile entry."""
        self.origins: dict[Path, tuple[str, ToolCallOrigin]] = {}
        self._agent, self._copied_turns = agent, copied_turns
        self._tracker = TurnTracker(keeps_all_calls=True)
        self._by_call: dict[str, ProfileTurn] = {}
        self._by_number: dict[int, ProfileTurn] = defaultdict(ProfileTurn)  # it also has the turn that is still to come
        self._awaited: dict[str, Stream] = {}  # tool calls that have no result yet, and where each began
        self._launches: dict[str, str] = {}  # by agent, the tool call that launched it
        self._skills: dict[str, Path] = {}  # by the tool call that invoked it
        self._invoked: Path | None = None  # the skill or command whose text comes next
        self._cwd = ""
        self._stated: dict[tuple[str, str], int] = {}

    @property
    def turns(self) -> list[ProfileTurn]:
        return list(self._by_call.values())

    def take(self, stream: Stream, found: Iterable[events.Event]) -> None:
        """Records what these events, the agent's next ones from a single stream, added to its context."""
        for event in found:
            turns_before = self._tracker.turn_count
            call = self._tracker.track(event)
            if type(event) is events.Replied:
                self._record_turn_usage(event, is_new_turn=self._tracker.turn_count > turns_before)
            elif type(event) is events.ToolEnded:
                self._tool_ended(stream, event, call)
            elif call:
                self._tool_started(stream, call)
            elif type(event) is events.ContextLoaded:
                self._add_loaded_content(event)
            elif type(event) is events.Compacted:
                self._handle_compaction(self._by_number.pop(turns_before + 1, ProfileTurn()))
            elif type(event) is not events.ReplyText:
                self._handle_other_event(event)

    @property
    def _next_turn(self) -> ProfileTurn:
        return self._by_number[self._tracker.turn_count + 1]

    def _add_arrival(self, path: Path, size: int) -> None:
        self._next_turn.arrivals.append((path, size))

    def _handle_compaction(self, upcoming: ProfileTurn) -> None:
        upcoming.after_compaction, self._invoked = True, None
        upcoming.arrivals = [arrival for arrival in upcoming.arrivals if arrival[0][0] == START_UP]
        self._by_number[self._tracker.turn_count + 1] = upcoming  # the compaction may have been counted as a turn

    def _record_turn_usage(self, reply: events.Replied, is_new_turn: bool) -> None:
        if is_new_turn:
            begun = self._by_call[reply.id] = self._by_number[self._tracker.turn_count]
            begun.call_id, begun.time, self._invoked = reply.id, reply.time, None
        step = self._by_call.get(reply.id)
        if step and reply.at >= 0:  # an undone turn has no place in the stream, and tells nothing of the context
            step.context = reply.usage.context or step.context
            step.output = max(step.output, reply.usage.output)

    def _tool_started(self, stream: Stream, call: ToolCall) -> None:
        tool, step = call.start, self._by_number[call.turn]
        self._awaited[tool.id] = stream
        if step.output_path in (_ANSWERS, _OTHER_CALLS):
            step.output_path = _OUTPUT.get(tool.kind, _OTHER_CALLS)
        if tool.server:
            step.uses.append(("mcp", tool.server))

    def _tool_ended(self, stream: Stream, end: events.ToolEnded, call: ToolCall | None) -> None:
        if call is None:
            self._add_arrival((OTHER, "results of calls that are not in the transcript"), end.size + _FRAME)
            return
        began_in = self._awaited.pop(end.id, None)
        if began_in is None:  # only a call's first result comes into the context
            return
        turn, tool = call.turn, call.start
        path, self._invoked = self._profile_path_of(tool), self._skills.get(end.id)
        if self._agent:
            path = (*path, f"{self._agent} {end.id}")
            call = replace(call, turn=turn - self._copied_turns)
            places = Locator(began_in, tool.at, tool.id), Locator(stream, end.at, end.id)
            name = f"turn {call.turn}" if call.turn > 0 else "before the fork"
            self.origins[path] = name, ToolCallOrigin(self._agent, call, *places)
            self._invoked = self._invoked and path
        self._by_number[max(turn, self._tracker.turn_count) + 1].arrivals.append((path, end.size + _FRAME))

    def _add_loaded_content(self, loaded: events.ContextLoaded) -> None:
        part, name, size = loaded.part, in_main_checkout(loaded.name, self._cwd), loaded.size
        match part:
            case "summary":
                self._add_arrival(SUMMARY, size)
            case "notices":
                self._add_arrival(self._invoked or (OTHER, "notices"), size)
            case "attached file":
                self._add_arrival((PROMPTS, "attached files", name), size)
            case "queued prompt":
                self._add_arrival((PROMPTS, "sent in mid-turn"), size)
            case "reminder":
                self._add_arrival((*REMINDERS, name) if self._by_call else (START_UP, "reminders", name), size)
            case _:
                self._add_start_up_content(part, name, size)

    def _add_start_up_content(self, part: str, name: str, size: int) -> None:
        path = (START_UP, _GROUPS.get(part, part), name) if name else (START_UP, _GROUPS.get(part, part))
        if part not in _RESTATED:
            self._add_arrival(path, size)
        elif (more := size - self._stated.get((part, name), 0)) > 0:
            # The first request's tools are logged only after its reply.
            step = self._by_number[1] if len(self._by_call) < 2 else self._next_turn
            self._stated[part, name] = size
            step.arrivals.append((path, more))

    def _handle_other_event(self, event: events.Event) -> None:
        tracker, calls = self._tracker, self._tracker.tool_calls
        match event:
            case events.OutputUndercounted():
                self._by_number[tracker.turn_count].written += event.size
            case events.Opened():
                self._cwd = event.cwd
            case events.Prompted():
                invoked = self._invoked if event.sender == "client" else None
                self._add_arrival(invoked or (PROMPTS, _SENDERS[event.sender]), event.size)
                self._invoked = invoked
            case events.Launched():
                self._launches[event.agent_id] = event.use_id
            case events.Dispatched() if event.agent_type:
                turn = calls[event.use_id].turn if event.use_id in calls else tracker.turn_count
                self._by_number[turn].uses.append(("agent type", event.agent_type))
            case events.EndReport(route="delivered"):
                launch = calls.get(self._launches.get(event.about, event.about))
                path = self._profile_path_of(launch.start) if launch else (PROMPTS, "news of background tasks")
                self._add_arrival(path, event.size)
            case events.SkillInvoked() if call := calls.get(event.record_id):
                self._skills[event.record_id] = self._profile_path_of(call.start)
                self._by_number[call.turn].uses.append(("skill", event.name))
            case events.SkillInvoked():
                self._invoked = (PROMPTS, "slash commands", event.name)
                self._add_arrival(self._invoked, len(event.name) + len(event.arguments) + _FRAME)
                self._next_turn.uses.append(("mcp", event.server) if event.server else ("skill", event.name))

    def _profile_path_of(self, tool: events.ToolStarted) -> Path:
        if polled := self._tracker.tool_calls.get(tool.polls):  # what a poll brings is its command's output
            tool = polled.start
        if tool.server_tool:
            return MCP_PREFIX + tool.server, tool.server_tool
        name = f"{tool.name} tool" if tool.name in OWN_PARTS else tool.name or "unnamed tool"
        if tool.kind in ("read", "edit") and tool.target:
            return name, in_main_checkout(tool.target, self._cwd)
        return (name, tool.target) if tool.target else (name,)
