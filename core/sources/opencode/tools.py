"""OpenCode's tools: what kind each is, what a call of it is about, and how it came out."""

import re
from zlib import crc32

from msgspec import Struct, field

from tokwatch.core.model.events import OWN, Listed, ToDo, ToolEnded, ToolKind, ToolStarted
from tokwatch.core.sources import commands
from tokwatch.core.sources.opencode.records import Error, Part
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
_FOREIGN_EDIT = "edit|write|replace|insert|patch|create|update|click|navigate|press|fill|type|execute"
_FOREIGN_POLL = "wait|poll"
_PATCHED_FILE = r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)"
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
    query: str = ""
    prompt: str = ""
    subagent_type: str = ""
    agent: str = ""
    model: str | None = None
    todos: list[_ToDo] | None = None


_ARGUMENTS = Decoder(Arguments)


def arguments_of(part: Part) -> Arguments:
    return _ARGUMENTS.one(part.state.input) or Arguments()


def kind_of(part: Part) -> ToolKind:
    return _KINDS.get(part.tool_name) or ("poll" if re.search(_FOREIGN_POLL, part.tool_name) else "other")


def tool_started(time: int, at: int, use_id: str, part: Part, before_usage: bool) -> ToolStarted:
    name, kind, given = part.tool_name, kind_of(part), arguments_of(part)
    if kind == "shell":
        target = commands.essence(given.command)
        signature, may_write = commands.checksum(target), commands.may_write(target)
    else:
        path = given.file_path or given.path or next(iter(re.findall(_PATCHED_FILE, given.patch)), "")
        about = given.url or given.query or given.description or given.name or given.id or given.command
        target = given.pattern or path[-commands.TARGET_LIMIT :] or about
        signature = commands.checksum(path) if kind == "edit" else crc32(part.state.input, commands.checksum(name))
        may_write = kind == "other" and re.search(_FOREIGN_EDIT, name) is not None
    return ToolStarted(OWN, time, at, use_id, clean(name), kind, clean(target), signature, may_write, before_usage)


def tool_ended(time: int, at: int, use_id: str, part: Part) -> ToolEnded:
    state, output = part.state, part.state.result
    is_error = state.status == "error"
    was_cut = state.metadata.interrupted or (isinstance(state.error, Error) and state.error.is_abort)
    if was_cut or (is_error and re.match(_NOT_RUN, output)):
        return ToolEnded(OWN, time, at, use_id, "refused", len(output), commands.failure(output)[0])
    if kind_of(part) == "shell" and not is_error:
        command = commands.essence(arguments_of(part).command)
        found_nothing = state.metadata.exit == 1 and command.startswith(("grep ", "rg ", "diff "))
        is_error = bool(state.metadata.exit) and not found_nothing
        is_error = is_error or (not commands.only_shows(command) and commands.is_red(output))
    if is_error:
        return ToolEnded(OWN, time, at, use_id, "failed", len(output), *commands.failure(output))
    return ToolEnded(OWN, time, at, use_id, "ok", len(output))


def to_dos_listed(time: int, at: int, part: Part) -> list[Listed]:
    listed = arguments_of(part).todos
    if listed is None:
        return []
    kept = (each for each in listed if each.status != "cancelled")
    to_dos = (ToDo(str(place), clean(each.content), clean(each.status)) for place, each in enumerate(kept))
    return [Listed(OWN, time, at, tuple(to_dos), is_whole=True)]


def was_declined(part: Part) -> bool:
    """Whether the user said no and gave no reason, which ends the run."""
    return part.state.status == "error" and re.match(_DECLINED, part.state.result) is not None
