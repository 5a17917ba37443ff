"""The top level of each project folder, listed again only when it has changed."""

from collections.abc import Iterable
from typing import NamedTuple

from tokwatch.core.files import Changes, is_folder
from tokwatch.core.model.streams import Stream
from tokwatch.core.sources.claude import layout
from tokwatch.core.words import clean


class Project(NamedTuple):
    transcripts: dict[str, Stream]  # by session id, as is the next
    folders: dict[str, str]
    flat_agents: list[Stream]
    unreadable: dict[str, str]


class ProjectFolders:
    def __init__(self, home: str) -> None:
        self.home = home
        self.by_path: dict[str, Project] = {}
        self.unreadable: dict[str, str] = {}
        self.generation = 0  # moves on whenever a listing has changed
        self._changes = Changes()
        self._paths: list[str] = []

    def scan(self, only: Iterable[str] | None = None) -> None:
        """All projects, or only these and any new ones."""
        root = layout.projects_folder(self.home)
        if self._changes.changed(root):
            self._changes.note(root)
            listing, before = layout.Listing(self.home), set(self._paths)
            self._paths, self.unreadable = listing.projects(), listing.unreadable
            for gone in before.difference(self._paths) & self.by_path.keys():
                del self.by_path[gone]
                self.generation += 1
        for path in self._paths if only is None else {*only, *(self._paths - self.by_path.keys())}:
            self.scan_one(path)

    def scan_one(self, path: str) -> None:
        if path in self.by_path and not self._changes.changed(path):
            return
        self._changes.note(path)
        listing = layout.Listing(self.home)
        project = Project({}, {}, [], listing.unreadable)
        for entry in listing.entries(path):
            stream = layout.project_stream(self.home, entry.path, entry.name)
            if stream is None:
                if is_folder(entry) and entry.name != "memory":
                    project.folders[clean(entry.name)] = entry.path
            elif stream.kind == "controller":
                project.transcripts[stream.session] = stream
            else:
                project.flat_agents.append(stream)
        if project != self.by_path.get(path):
            self.by_path[path] = project
            self.generation += 1

    def holding(self, session: str) -> list[str]:
        """The projects that hold any of the session's files."""
        return [
            path for path, found in self.by_path.items() if session in found.transcripts or session in found.folders
        ]

    def with_worktrees(self, paths: Iterable[str]) -> list[Project]:
        names = set(map(layout.main_project, paths))
        return [project for path, project in self.by_path.items() if layout.main_project(path) in names]
