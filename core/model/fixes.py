"""The base class for turning a cost-saving suggestion into a change of settings. Each client has its own subclass."""

import os
from collections.abc import Collection
from functools import cache
from typing import Literal, NamedTuple

import msgspec

from tokwatch.core.model.figures import AutoCompaction
from tokwatch.core.projects import ancestors, project_name

LoadKind = Literal["instructions", "mcp", "skill", "agent type"]  # what a client loads by itself


class Fix(NamedTuple):
    """Instructions for applying a cost-saving suggestion, with any text to paste."""

    instruction: str  # what to do, and in which file
    to_paste: str = ""

    def __str__(self) -> str:
        return "\n".join(filter(None, self))


class Fixes:
    """Words the settings change for each kind of suggestion. A method returns None if the client has no such setting.

    A fix must be safe to follow twice, and must never replace what the user already has.
    """

    read_tools: tuple[str, ...] = ()  # all tools go by their names in a profile
    shell_tools: tuple[str, ...] = ()
    search_tools: tuple[str, ...] = ()
    fetch_tools: tuple[str, ...] = ()
    # The client loads only the first that a project has, so a new file can switch an old one off.
    instruction_files: tuple[str, ...] = ("AGENTS.md",)

    def __init__(self, home: str, projects: Collection[str] = ()) -> None:
        """`home` is the client's folder, and `projects` are the folders of the sessions that the advice is about."""
        self.home, self.projects = home, projects
        self._instructions_of = cache(self._find_instructions)  # many suggestions ask about the same projects

    def auto_compaction(self, version: str = "") -> AutoCompaction:
        """Returns the auto-compaction settings in force for this client version, by default the latest in use."""
        return AutoCompaction()

    def cache_lifetime(self, lifetime: int, of_subagents: bool) -> Fix | None:
        return None

    def compact_at(self, context: int) -> Fix | None:
        return None

    def turn_cap(self, agent_type: str, turns: int) -> Fix | None:
        return None

    def search_model(self, agent_type: str, model: str) -> Fix | None:
        return None

    def switch_off(self, kind: LoadKind, names: list[str]) -> Fix | None:
        return None

    def add_instruction(self, sentence: str, project: str = "") -> Fix:
        """A fix that adds a sentence to the instructions file of one project, or by default of any of the projects."""
        files = {self._instructions_of(folder) for folder in ([project] if project else self.projects)}
        owner = project_name(project) if project else "the project"
        if len(files) == 1 and (file := files.pop()):
            return Fix(f"Add to {owner}'s {file}:", sentence)
        return Fix(f"Add to the instructions file that {owner} already has (CLAUDE.md or AGENTS.md):", sentence)

    def _find_instructions(self, project: str) -> str:
        """The relative path of the instructions file that the client loads in a project. Empty if there is none."""
        for folder in ancestors(project) if os.path.isabs(project) else ():
            for name in self.instruction_files:
                if os.path.isfile(os.path.join(folder, name)):
                    return os.path.relpath(os.path.join(folder, name), project).replace(os.sep, "/")
            if os.path.exists(os.path.join(folder, ".git")):
                break
        return ""


def shown_path(*parts: str) -> str:
    """Joins the parts of a path, and writes the user's home as ~."""
    path, home = os.path.join(*parts), os.path.realpath(os.path.expanduser("~"))
    return "~" + path.removeprefix(home).replace(os.sep, "/") if path.startswith(home + os.sep) else path


def quoted(value: object) -> str:
    """The value as JSON, on one line."""
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
