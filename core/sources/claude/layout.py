"""Where Claude Code keeps its files, and a listing of them that is renewed only where a folder has changed."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

from tokwatch.core.files import Changes, FolderLister, version_of
from tokwatch.core.model.streams import Kind, Stream
from tokwatch.core.words import clean

HARNESS = "claude"

_LONGEST_SLUG = 200
_WORKTREE_SLUG = "--claude-worktrees-"
_DEEPEST_FOLDER = 5
_TOOL_RESULTS = "tool-results"  # a large folder that holds no transcripts
_SIDE_FILES: dict[str, Kind] = {"calls.jsonl.record": "side", "journal.jsonl": "reports"}


class AgentFileLister(FolderLister):
    """Walks session folders, and collects their subagent transcripts and related files in `streams`."""

    def __init__(self, projects: "ProjectFolders") -> None:
        super().__init__(projects.unreadable)
        self.home = projects.home
        self.streams: list[Stream] = []

    def add_session_folder(self, folder: str, session: str = "", depth: int = _DEEPEST_FOLDER) -> None:
        """Adds every subagent transcript and related file below a session's folder to `streams`."""
        session = session or clean(os.path.basename(folder))
        for entry in self.entries(folder):
            name = entry.name
            if name.startswith("agent-") and name.endswith(".jsonl"):
                self.streams.append(Stream(HARNESS, self.home, entry.path, "agent", session, clean(name[6:-6])))
            elif name.startswith("agent-") and name.endswith(".meta.json"):
                self.streams.append(Stream(HARNESS, self.home, entry.path, "facts", session, clean(name[6:-10])))
            elif name in _SIDE_FILES:
                self.streams.append(Stream(HARNESS, self.home, entry.path, _SIDE_FILES[name], session))
            elif depth and name != _TOOL_RESULTS and os.path.isdir(entry):
                self.add_session_folder(entry.path, session, depth - 1)


def projects_folder(home: str) -> str:
    return os.path.join(home, "projects")


def running_clients_folder(home: str) -> str:
    return os.path.join(home, "sessions")


def agents_folder(session_folder: str) -> str:
    return os.path.join(session_folder, "subagents")


def transcript_path(project: str, session: str) -> str:
    return os.path.join(project, f"{session}.jsonl")


def agent_path(session_folder: str, agent: str) -> str:
    return os.path.join(agents_folder(session_folder), f"agent-{agent}.jsonl")


def project_slug(cwd: str) -> str:
    """Encodes a cwd as Claude Code names its project folder, less the version-dependent hash that ends a long name."""
    units = re.sub(r"[^\x00-\uffff]", "--", unicodedata.normalize("NFC", cwd))  # the client counts UTF-16 units
    return re.sub(r"[^A-Za-z0-9]", "-", units)[:_LONGEST_SLUG]


def main_project_name(project: str) -> str:
    """Returns a project folder's name without its worktree suffix, so that a project and its worktrees match."""
    return os.path.basename(project).partition(_WORKTREE_SLUG)[0][:_LONGEST_SLUG]


class ProjectFiles(NamedTuple):
    transcripts: dict[str, Stream]  # by session id, as is the next
    folders: dict[str, str]
    flat_agents: list[Stream]


class ProjectFolders:
    def __init__(self, home: str) -> None:
        self.home = home
        self.by_path: dict[str, ProjectFiles] = {}
        self.unreadable: dict[str, str] = {}
        self.generation = 0  # moves on whenever a listing has changed
        self._times: dict[tuple[str, ...], list[tuple[int, str, str]]] = {}  # emptied on any change
        self._changes = Changes()
        self._paths: list[str] = []

    def scan(self, only: Iterable[str] | None = None) -> None:
        """Rescans the project folders that have changed. With `only`, it checks just those folders and any new ones."""
        root = projects_folder(self.home)
        if self._changes.changed(root):
            self._changes.note(root)
            entries = FolderLister(self.unreadable).entries(root)
            before, self._paths = self._paths, sorted(entry.path for entry in entries if os.path.isdir(entry))
            for gone in set(before).difference(self._paths) & self.by_path.keys():
                del self.by_path[gone]
                self.generation, self._times = self.generation + 1, {}
        for path in self._paths if only is None else {*only, *(self._paths - self.by_path.keys())}:
            self.scan_one(path)

    def scan_one(self, path: str) -> None:
        if path in self.by_path and not self._changes.changed(path):
            return
        self._changes.note(path)
        project = ProjectFiles({}, {}, [])
        for entry in FolderLister(self.unreadable).entries(path):
            name = entry.name
            if not name.endswith(".jsonl") or ".orphaned-" in name or name.startswith("."):
                if os.path.isdir(entry) and name != "memory":
                    project.folders[clean(name)] = entry.path
            elif name.startswith("agent-"):  # an old client's, which names its session only inside
                project.flat_agents.append(Stream(HARNESS, self.home, entry.path, "agent", "", clean(name[6:-6])))
            else:
                session = clean(name[:-6])
                project.transcripts[session] = Stream(HARNESS, self.home, entry.path, "controller", session)
        if project != self.by_path.get(path):
            self.by_path[path] = project
            self.generation, self._times = self.generation + 1, {}

    def folders_with_session(self, session: str) -> list[str]:
        """The projects that hold any of the session's files."""
        return [
            path for path, found in self.by_path.items() if session in found.transcripts or session in found.folders
        ]

    def sessions_by_time(self, homes: tuple[str, ...]) -> list[tuple[int, str, str]]:
        """Returns (mtime, id, transcript path) for each session in these projects and their worktrees, oldest first."""
        if homes not in self._times:  # it takes a stat for each, so a project's sessions share the answer
            names = set(map(main_project_name, homes))
            projects = [project for path, project in self.by_path.items() if main_project_name(path) in names]
            found = transcripts_in(projects).items()
            self._times[homes] = sorted((version_of(path).modified, session, path) for session, path in found)
        return self._times[homes]


def transcripts_in(projects: Collection[ProjectFiles]) -> dict[str, str]:
    """Maps each session id to its transcript's path, even if the transcript is gone and only its folder remains."""
    paths = {session: f"{path}.jsonl" for project in projects for session, path in project.folders.items()}
    return paths | {session: stream.id for project in projects for session, stream in project.transcripts.items()}
