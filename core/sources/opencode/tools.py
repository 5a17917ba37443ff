"""OpenCode's tools: what kind each is, what a call of it is about, and how it came out."""

import re
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct, field

from tokwatch.core.model.events import Outcome, ToDo, ToolKind
from tokwatch.core.sources import commands, outputs
from tokwatch.core.sources.commands import NOTHING_FOUND, only_searches
from tokwatch.core.sources.opencode.records import Error, Part
from tokwatch.core.sources.patches import file_target, patched_files
from tokwatch.core.sources.records import Decoder
from tokwatch.core.words import clean

_NAMES: dict[ToolKind, str] = {
    "read": "read",
    "search": "grep glob list lsp codesearch",
    "edit": "edit multiedit write patch apply_patch",
    "shell": "bash shell",
    "dispatch": "task subagent",
    "poll": "task_status",
    "question": "question plan_exit",
    "to-do": "todowrite todoread",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
# Words in the names of plug-ins' and MCP servers' tools.
_FOREIGN_EDIT = "edit|write|replace|insert|patch|create|update|click|navigate|press|fill|type|execute"
_FOREIGN_POLL = "wait|poll"
_DECLINED = r"(?:Error: )?The user (?:rejected permission to use this specific tool call\.|dismissed this question)"
_NOT_RUN = r"(?:Error: )?(?:The user (?:rejected|dismissed|has specified a rule)|Tool execution aborted|\w+ cancelled)"


class _ToDo(Struct, gc=False):
    content: str = ""
    status: str = ""


class _Question(Struct, gc=False):
    question: str = ""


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
    questions: tuple[_Question, ...] = ()


class Use(NamedTuple):
    """One thing that a call does. A patch does one for each of its files."""

    target: str
    signature: int
    may_write: bool = False
    folder: int = 0


_ARGUMENTS = Decoder(Arguments)


def arguments_of(part: Part) -> Arguments:
    return _ARGUMENTS.one(part.state.input) or Arguments()


def kind_of(part: Part) -> ToolKind:
    return _KINDS.get(part.tool_name) or ("poll" if re.search(_FOREIGN_POLL, part.tool_name) else "other")


def uses_of(part: Part, cwd: str) -> list[Use]:
    name, kind, given = part.tool_name, kind_of(part), arguments_of(part)
    path = given.file_path or given.path
    if kind == "shell":
        command = commands.essence(given.command)
        folder = commands.folder_of(given.command, given.workdir or cwd)
        return [Use(command, commands.checksum(command), commands.may_write(command), folder)]
    if kind == "edit":
        files = patched_files(given.patch, cwd) or [file_target(path, cwd)]
        return [Use(file, commands.checksum(file)) for file in files]
    address = given.url or " ".join(given.urls)
    about = given.query or given.description or given.name or given.id or given.command
    target = given.pattern or address or file_target(path, cwd if kind == "read" else "") or about
    if given.questions:
        target = given.questions[0].question
    may_write = kind == "other" and re.search(_FOREIGN_EDIT, name) is not None
    return [Use(target, crc32(part.state.input, commands.checksum(name)), may_write)]


def outcome_of(part: Part) -> Outcome:
    """How a call that has ended came out."""
    state = part.state
    if state.metadata.interrupted or (isinstance(state.error, Error) and state.error.is_abort):
        return "refused"
    if state.status == "error":
        return "refused" if re.match(_NOT_RUN, state.result) else "failed"
    if kind_of(part) == "shell":
        command = commands.essence(arguments_of(part).command)
        found_nothing = state.metadata.exit == NOTHING_FOUND and only_searches(command)
        if state.metadata.exit and not found_nothing:
            return "failed"
        if not commands.only_shows(command) and outputs.is_red(state.result):
            return "failed"
    return "ok"


def to_dos_of(part: Part) -> tuple[ToDo, ...] | None:
    """The whole list that a call has set, or None if it has set none."""
    if kind_of(part) != "to-do" or part.state.status != "completed" or (listed := arguments_of(part).todos) is None:
        return None
    kept = (each for each in listed if each.status != "cancelled")
    return tuple(ToDo(str(place), each.content, clean(each.status)) for place, each in enumerate(kept))


def was_declined(part: Part) -> bool:
    """Whether the user said no and gave no reason, which ends the run."""
    return part.state.status == "error" and re.match(_DECLINED, part.state.result) is not None
