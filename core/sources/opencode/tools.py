"""Parses OpenCode's tool calls and results: each call's kind, target and outcome."""

import re

from msgspec import Struct, field

from tokwatch.core.model.events import Outcome, ToDo, ToolKind
from tokwatch.core.sources import actions, commands, outputs
from tokwatch.core.sources.actions import Action, ToolKinds, ToolQuestion
from tokwatch.core.sources.opencode.records import Error, MessagePart
from tokwatch.core.sources.records import Decoder
from tokwatch.core.words import clean

_KINDS = ToolKinds(
    {
        "read": "read",
        "search": "grep glob list lsp codesearch",
        "edit": "edit multiedit write patch apply_patch",
        "shell": "bash shell",
        "dispatch": "task subagent",
        "poll": "task_status",
        "question": "question plan_exit",
        "to-do": "todowrite todoread",
    }
)
_DECLINED = r"(?:Error: )?The user (?:rejected permission to use this specific tool call\.|dismissed this question)"
_NOT_RUN = r"(?:Error: )?(?:The user (?:rejected|dismissed|has specified a rule)|Tool execution aborted|\w+ cancelled)"


class _ToDo(Struct, gc=False):
    content: str = ""
    status: str = ""


class Arguments(Struct, gc=False):
    command: str = ""
    pattern: str = ""
    path: str = ""
    file_path: str = field(default="", name="filePath")
    patch: str = field(default="", name="patchText")
    description: str = ""
    name: str = ""
    id: str = ""
    url: str = ""
    urls: tuple[str, ...] = ()
    query: str = ""
    prompt: str = ""
    subagent_type: str = ""
    agent: str = ""
    model: str | None = None
    todos: list[_ToDo] | None = None
    workdir: str | None = None
    questions: tuple[ToolQuestion, ...] = ()


_ARGUMENTS = Decoder(Arguments)


def arguments_of(part: MessagePart) -> Arguments:
    return _ARGUMENTS.one(part.state.input) or Arguments()


def kind_of(part: MessagePart) -> ToolKind:
    return _KINDS.of(part.tool_name)


def actions_of(part: MessagePart, cwd: str) -> list[Action]:
    name, kind, given = clean(part.tool_name), kind_of(part), arguments_of(part)
    path = given.file_path or given.path
    if kind == "shell":
        return [actions.shell_action(name, given.command, given.workdir or cwd)]
    if kind == "edit":
        return actions.patch_actions(name, given.patch, cwd, path)
    address = given.url or " ".join(given.urls)
    about = given.query or given.description or given.name or given.id or given.command
    target = given.pattern or address or actions.absolute_path(path, cwd if kind == "read" else "") or about
    target = given.questions[0].question if given.questions else target
    return [actions.other_action(name, kind, target, part.state.input)]


def outcome_of(part: MessagePart) -> Outcome:
    """Returns whether a finished tool call was "ok", "failed" or "refused"."""
    state = part.state
    if state.metadata.interrupted or (isinstance(state.error, Error) and state.error.is_abort):
        return "refused"
    if state.status == "error":
        return "refused" if re.match(_NOT_RUN, state.result) else "failed"
    if kind_of(part) == "shell":
        command = commands.bare_command(arguments_of(part).command)
        found_nothing = state.metadata.exit == commands.NOTHING_FOUND and commands.only_searches(command)
        if state.metadata.exit and not found_nothing:
            return "failed"
        if not commands.only_prints(command) and outputs.shows_failure(state.result):
            return "failed"
    return "ok"


def to_dos_of(part: MessagePart) -> tuple[ToDo, ...] | None:
    """Returns the full to-do list that this tool call wrote, or None if it wrote none."""
    if kind_of(part) != "to-do" or part.state.status != "completed" or (listed := arguments_of(part).todos) is None:
        return None
    kept = (each for each in listed if each.status != "cancelled")
    return tuple(ToDo(str(place), each.content, clean(each.status)) for place, each in enumerate(kept))


def was_declined(part: MessagePart) -> bool:
    """Whether the user refused this tool call and gave no reason, which ends the run."""
    return part.state.status == "error" and re.match(_DECLINED, part.state.result) is not None
