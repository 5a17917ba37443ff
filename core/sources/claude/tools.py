"""Turns Claude Code's tool calls and results into events, with each call's kind, target and outcome."""

import re
from zlib import crc32

from msgspec import Raw, Struct
from msgspec.structs import replace

from tokwatch.core.model.events import ToDo, ToDosListed, ToolEnded, ToolStarted
from tokwatch.core.model.profile import server_name
from tokwatch.core.sources import commands, outputs
from tokwatch.core.sources.actions import Action, ToolKinds, ToolQuestion, edit_action, other_action, shell_action
from tokwatch.core.sources.claude.records import Block, Record, text_of
from tokwatch.core.sources.records import Decoder, is_list
from tokwatch.core.words import clean

DISPATCH_TOOLS = ("Agent", "Task")
STARTS_AGENTS = (*DISPATCH_TOOLS, "Workflow")

_KINDS = ToolKinds(
    {
        "read": "Read NotebookRead",
        "search": "Grep Glob LS ToolSearch",
        "edit": "Edit MultiEdit Write NotebookEdit",
        "shell": "Bash PowerShell",
        "dispatch": " ".join(DISPATCH_TOOLS),
        "poll": "TaskOutput BashOutput AgentOutputTool Monitor ListAgents TaskList TaskGet CronList "
        "ScheduleWakeup Sleep",
        "question": "AskUserQuestion ExitPlanMode",
        "to-do": "TodoWrite TaskCreate TaskUpdate",
    }
)
_HAND_BACK = ("sendmessage", "structuredoutput", "reportfindings", "handback", "hand_back", "toolsearch")
_NOT_RUN = (
    r"(?i)(?:<tool_use_error>)?(?:Sibling tool call errored|Cancelled|\[Request interrupted|Interrupted by user"
    r"|The user doesn't want|User rejected|Permission (?:to use|for this)|.{0,200}requested permissions"
    r"|This command requires approval|PreToolUse:)"
)
_NOTHING_FOUND = r"Exit code 1(?:\s+0)?\s*"  # with -c, grep prints its count


class _ToDo(Struct, gc=False):
    content: str = ""
    status: str = ""


class _ToDoChange(Struct, gc=False, rename="camel"):
    todos: list[_ToDo] | None = None
    task_id: str | int = ""
    subject: str = ""
    status: str = ""


class Arguments(Struct, gc=False):
    command: str = ""
    pattern: str = ""
    file_path: str = ""
    notebook_path: str = ""
    description: str = ""
    skill: str = ""
    args: str = ""
    url: str = ""
    query: str = ""
    subject: str = ""
    to: str = ""
    server: str = ""
    prompt: str = ""
    subagent_type: str = ""
    model: str | None = None
    questions: tuple[ToolQuestion, ...] = ()

    @property
    def target(self) -> str:
        """The argument that best describes the tool call, such as its file path, search pattern or URL."""
        if self.questions:
            return self.questions[0].question
        path = (self.file_path or self.notebook_path)[-commands.TARGET_LIMIT :]
        about = self.pattern or self.skill or self.url or self.query or self.subject or self.description
        return path or about or self.command or self.to or self.server


_ARGUMENTS, _TO_DO_CHANGE = Decoder(Arguments), Decoder(_ToDoChange)
_NO_ARGUMENTS = Arguments()


def arguments_of(block: Block) -> Arguments:
    return _ARGUMENTS.one(block.input) or _NO_ARGUMENTS


def tool_started(agent: str, time: int, at: int, block: Block, cwd: str = "", is_judged: bool = True) -> ToolStarted:
    """Builds the event for a tool call's start. The hash for spotting repeats is computed only if `is_judged`."""
    name, kind, given = clean(block.name), _KINDS.of(block.name), arguments_of(block)
    if not is_judged:
        target = commands.bare_command(given.command) if kind == "shell" else given.target
        action = Action(name, kind, target, 0)
    elif kind == "shell":
        action = shell_action(name, given.command, cwd)
    elif kind == "edit":
        action = edit_action(name, given.file_path or given.notebook_path)
    else:
        action = other_action(name, kind, given.target, block.input)
    started = action.started(agent, time, at, block.id)
    return replace(started, server=server_name(given.server)) if "McpResource" in name else started


def tool_ended(agent: str, time: int, at: int, block: Block, record: Record, is_a_check: bool) -> ToolEnded:
    """Builds the event for a tool's result. With `is_a_check`, the output is also searched for failed tests."""
    size = result_size(block.content)
    if not block.is_error and not is_a_check:
        return ToolEnded(agent, time, at, block.tool_use_id, "ok", size, "", crc32(block.content))
    output = text_of(block.content)
    if block.is_error and was_refused_or_cancelled(record, output):
        return ToolEnded(agent, time, at, block.tool_use_id, "refused", size, outputs.failure_and_key(output)[0])
    found_nothing = not is_a_check and re.fullmatch(_NOTHING_FOUND, output)
    if (block.is_error and not found_nothing) or outputs.shows_failure(output):
        return ToolEnded(agent, time, at, block.tool_use_id, "failed", size, *outputs.failure_and_key(output))
    return ToolEnded(agent, time, at, block.tool_use_id, "ok", size, "", outputs.result_key(output))


def tool_ended_with_size_only(agent: str, at: int, block: Block) -> ToolEnded:
    return ToolEnded(agent, 0, at, block.tool_use_id, "failed" if block.is_error else "ok", result_size(block.content))


def to_dos_changed(agent: str, time: int, at: int, block: Block) -> list[ToDosListed]:
    change = _TO_DO_CHANGE.one(block.input) or _ToDoChange()
    if change.todos is not None:
        whole = (ToDo(str(place), each.content, clean(each.status)) for place, each in enumerate(change.todos))
        return [ToDosListed(agent, time, at, tuple(whole), is_whole=True)]
    changed = ToDo(clean(str(change.task_id)), change.subject, clean(change.status))
    return [ToDosListed(agent, time, at, (changed,), is_whole=False)] if changed.id else []


def to_dos_created(agent: str, time: int, at: int, block: Block) -> list[ToDosListed]:
    """Returns the event for a new to-do, read from TaskCreate's result, which alone tells its id."""
    created = re.match(r"Task #(\w+) created successfully: (.*)", text_of(block.content))
    return [ToDosListed(agent, time, at, (ToDo(created[1], created[2], "pending"),), False)] if created else []


def was_refused_or_cancelled(record: Record, output: str) -> bool:
    """Whether a tool call was refused, interrupted, or cancelled along with its sibling."""
    return bool(record.tool_denial_kind or record.tool_call_ended or re.match(_NOT_RUN, output))


def result_size(content: Raw) -> int:
    if len(content) > outputs.IMAGE_SIZE and is_list(content) and (images := bytes(content).count(b'"base64"')):
        return len(text_of(content)) + images * outputs.IMAGE_SIZE
    return len(content)


def delivers_report(tool_name: str) -> bool:
    """Whether a subagent needs this tool to report back to its parent, or to load the tool that does so."""
    return any(name in tool_name.lower() for name in _HAND_BACK)
