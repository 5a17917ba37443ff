"""What a tool call does, whichever client made it: runs a command, edits a file, or something else."""

import ntpath
import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple
from zlib import crc32

from msgspec import Raw, Struct

from tokwatch.core.model.events import ToDo, ToolKind, ToolStarted
from tokwatch.core.sources import commands
from tokwatch.core.sources.commands import TARGET_LIMIT, checksum
from tokwatch.core.words import clean

# Words in the names of plug-ins' and MCP servers' tools.
_WRITING_TOOL = "edit|write|replace|insert|patch|create|update|click|navigate|press|fill|type|execute"
_WRITING_TOOL += "|delete|remove|upload|merge|save|post_|add_|set_|move_"
_READING_TOOL = "(?:get|list|read|search|find|query|view)_"
_POLLING_TOOL = "wait|poll"
_PATCHED_FILE = r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)(?:\n\*\*\* Move to: (.+))?"


class ToolQuestion(Struct, gc=False):
    """A question for the user, as every client's question tool takes it."""

    question: str = ""


class Action(NamedTuple):
    """One effect of a tool call, such as a command or an edit. A patch has one per file; a script may have several."""

    name: str
    kind: ToolKind
    target: str
    signature: int
    may_write: bool = False
    folder: int = 0
    only_searches: bool = False
    awaits: str = ""  # the id of the command or script that a poll waits for
    to_dos: tuple[ToDo, ...] | None = None  # the whole list, if it sets one
    changes: bool = False

    def started(
        self, agent: str, time: int, at: int, call_id: str, before_usage: bool = False, polls: str = ""
    ) -> ToolStarted:
        """Builds the `ToolStarted` event for this action."""
        about = self.name, self.kind, self.target, self.signature, self.may_write
        server, tool = mcp_names(self.name)
        return ToolStarted(
            agent, time, at, call_id, *about, before_usage, self.folder, polls, server, tool, self.changes
        )


class ToolKinds:
    """Tells the kind of a client's tool from its name."""

    def __init__(self, names: Mapping[ToolKind, str]) -> None:
        """`names` maps each kind of tool to the client's tool names of that kind, separated by spaces."""
        self._kinds = {name: kind for kind, listed in names.items() for name in listed.split()}

    def of(self, name: str) -> ToolKind:
        return self._kinds.get(name) or ("poll" if re.search(_POLLING_TOOL, name) else "other")


def shell_action(name: str, command: str, cwd: str) -> Action:
    """Builds the Action for a shell command. Its hash for spotting repeats omits the ever-changing description."""
    bare = commands.bare_command(command)
    folder = commands.folder_checksum(command, cwd)
    about = checksum(bare), commands.may_write(bare), folder, commands.only_searches(bare)
    return Action(name, "shell", bare, *about, changes=commands.is_known_to_write(bare))


def edit_action(name: str, path: str) -> Action:
    """Builds the Action for a file edit. Its hash for spotting repeats depends only on the file's path."""
    return Action(name, "edit", path[-TARGET_LIMIT:], checksum(path), changes=True)


def patch_actions(name: str, patch: str, folder: str, path: str = "") -> list[Action]:
    """Returns an edit Action for each file in a patch, or one for `path` if it names none. Moves use the new name."""
    files = [(moved_to or file).strip() for file, moved_to in re.findall(_PATCHED_FILE, patch)] or [path]
    return [edit_action(name, file) for file in dict.fromkeys(absolute_path(file, folder) for file in files)]


def other_action(name: str, kind: ToolKind, target: str, arguments: bytes | Raw) -> Action:
    """Builds the Action for a tool other than a shell or an editor. Whether it writes is guessed from its name."""
    may_write = kind == "other" and re.search(_WRITING_TOOL, own_name := name.rpartition("__")[2]) is not None
    changes = may_write and not re.match(_READING_TOOL, own_name)
    return Action(name, kind, target, crc32(arguments, checksum(name)), may_write, changes=changes)


def mcp_names(name: str) -> tuple[str, str]:
    """Splits a tool or command name such as `mcp__server__tool` into (server, tool). Both are "" if it is not MCP."""
    if not name.startswith("mcp__"):
        return "", ""
    server, _, own_name = name.removeprefix("mcp__").partition("__")
    return server, own_name


def action_ids(call_id: str, count: int) -> list[str]:
    """An id for each action of one tool call. The last keeps the call's own id."""
    return [*(f"{call_id}#{place}" for place in range(count - 1)), call_id]


def absolute_path(path: str, folder: str) -> str:
    """Makes a path absolute, so that each file has one name. `folder` may be in Windows or POSIX style, on any OS."""
    if path and folder:
        paths = posixpath if folder.startswith("/") else ntpath
        path = paths.normpath(paths.join(folder, path))
    return clean(path[-TARGET_LIMIT:])
