"""Where Claude Code keeps its files."""

import os
import re
import unicodedata

from tokwatch.core.files import Lister, is_folder
from tokwatch.core.model.streams import Kind, Stream
from tokwatch.core.words import clean

HARNESS = "claude"

_LONGEST_SLUG = 200
_WORKTREE_SLUG = "--claude-worktrees-"
_DEEPEST_FOLDER = 5
_TOOL_RESULTS = "tool-results"  # a large folder that holds no transcripts
_SIDE_FILES: dict[str, Kind] = {"calls.jsonl.record": "side", "journal.jsonl": "reports"}


class Listing(Lister):
    """The streams found in some folders."""

    def __init__(self, home: str) -> None:
        super().__init__()
        self.home = home
        self.streams: list[Stream] = []

    def projects(self) -> list[str]:
        return sorted(entry.path for entry in self.entries(projects_folder(self.home)) if is_folder(entry))

    def add_session_folder(self, folder: str) -> None:
        """Adds the agents' files anywhere below it, though the client puts them in `subagents`."""
        self._add_agents(folder, clean(os.path.basename(folder)), _DEEPEST_FOLDER)

    def _add_agents(self, folder: str, session: str, depth: int) -> None:
        for entry in self.entries(folder):
            name = entry.name
            if name.startswith("agent-") and name.endswith(".jsonl"):
                self.streams.append(Stream(HARNESS, self.home, entry.path, "agent", session, clean(name[6:-6])))
            elif name.startswith("agent-") and name.endswith(".meta.json"):
                self.streams.append(Stream(HARNESS, self.home, entry.path, "facts", session, clean(name[6:-10])))
            elif name in _SIDE_FILES:
                self.streams.append(Stream(HARNESS, self.home, entry.path, _SIDE_FILES[name], session))
            elif depth and name != _TOOL_RESULTS and is_folder(entry):
                self._add_agents(entry.path, session, depth - 1)


def projects_folder(home: str) -> str:
    return os.path.join(home, "projects")


def registry_folder(home: str) -> str:
    return os.path.join(home, "sessions")


def agents_folder(session_folder: str) -> str:
    return os.path.join(session_folder, "subagents")


def transcript_path(project: str, session: str) -> str:
    return os.path.join(project, f"{session}.jsonl")


def agent_path(session_folder: str, agent: str) -> str:
    return os.path.join(agents_folder(session_folder), f"agent-{agent}.jsonl")


def project_stream(home: str, path: str, name: str) -> Stream | None:
    """What a file directly in a project folder is. Copies that the client has set aside are nothing."""
    if not name.endswith(".jsonl") or ".orphaned-" in name or name.startswith("."):
        return None
    if name.startswith("agent-"):  # an old client's, which names its session only inside
        return Stream(HARNESS, home, path, "agent", "", clean(name[6:-6]))
    return Stream(HARNESS, home, path, "controller", clean(name[:-6]))


def slug(cwd: str) -> str:
    """The start of the project folder's name. A long name goes on with a hash that differs between clients."""
    units = re.sub(r"[^\x00-\uffff]", "--", unicodedata.normalize("NFC", cwd))  # the client counts UTF-16 units
    return re.sub(r"[^A-Za-z0-9]", "-", units)[:_LONGEST_SLUG]


def main_project(project: str) -> str:
    """A name shared by a project's folder and those of the worktrees that the client made for it."""
    return os.path.basename(project).partition(_WORKTREE_SLUG)[0][:_LONGEST_SLUG]
