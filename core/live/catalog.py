"""Which sessions a config folder holds, and which of them are live."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from tokwatch.core.claude import layout
from tokwatch.core.claude.layout import Listing, Source
from tokwatch.core.claude.sidecars import Client, read_registry
from tokwatch.core.live.stamps import Stamps, modified
from tokwatch.core.read.digest import Digest
from tokwatch.core.read.reader import glance, stamp_of
from tokwatch.core.tree.liveness import QUIET_LIMIT, Presence, presence
from tokwatch.core.words import DAY, HOUR, clean

_MOST_SORTED_BY_RECORDS = 100


class Project(NamedTuple):
    """The top level of a project's folder."""

    transcripts: dict[str, str]  # by session id, as is the next
    folders: dict[str, str]
    flat_agents: list[Source]
    unreadable: dict[str, str]


class Catalog:
    def __init__(self, claude_dir: str) -> None:
        self.claude_dir = claude_dir
        self.projects: dict[str, Project] = {}
        self.unreadable: dict[str, str] = {}
        self.clients: dict[str, list[Client]] = {}
        self.generation = 0  # moves on whenever a listing has changed
        self._registry: dict[str, Client] = {}
        self._stamps = Stamps()
        self._paths: list[str] = []
        self._glances: dict[str, Digest] = {}

    def scan(self, only: Iterable[str] | None = None) -> None:
        """Lists again the folders that have changed: all of them, or only new ones and these projects."""
        root = layout.projects_folder(self.claude_dir)
        if self._stamps.changed(root):
            self._stamps.note(root)
            listing, before = Listing(), set(self._paths)
            self._paths, self.unreadable = listing.projects(self.claude_dir), listing.unreadable
            for gone in before.difference(self._paths) & self.projects.keys():
                del self.projects[gone]
                self.generation += 1
        for path in self._paths if only is None else {*only, *(self._paths - self.projects.keys())}:
            self.scan_project(path)

    def scan_project(self, path: str) -> None:
        if path in self.projects and not self._stamps.changed(path):
            return
        self._stamps.note(path)
        listing = Listing()
        project = Project({}, {}, [], listing.unreadable)
        for entry in listing.entries(path):
            source = layout.project_source(entry.path, entry.name)
            if source is None:
                if layout.is_folder(entry):
                    project.folders[clean(entry.name)] = entry.path
            elif source.kind == "controller":
                project.transcripts[source.session] = entry.path
            else:
                project.flat_agents.append(source)
        if project != self.projects.get(path):
            self.projects[path] = project
            self.generation += 1

    def read_registry(self) -> None:
        entries = {path: client or self._registry.get(path) for path, client in read_registry(self.claude_dir).items()}
        self._registry = {path: client for path, client in entries.items() if client}
        clients = defaultdict(list)
        for client in self._registry.values():
            clients[client.session].append(client)
        self.clients = dict(clients)

    @property
    def registry_files(self) -> list[str]:
        return list(self._registry)

    def homes(self, session: str) -> list[str]:
        """The projects that hold any of the session's files."""
        return [
            path for path, found in self.projects.items() if session in found.transcripts or session in found.folders
        ]

    def transcripts(self, projects: Iterable[str] | None = None) -> dict[str, str]:
        chosen = self.projects if projects is None else projects
        return {session: path for project in chosen for session, path in self.projects[project].transcripts.items()}

    def family(self, name: str) -> list[str]:
        return [path for path in self.projects if layout.project_family(path) == name]

    def glance(self, path: str, kind: layout.Kind = "controller") -> Digest:
        with suppress(KeyError, OSError):
            if self._glances[path].stamp == stamp_of(path):
                return self._glances[path]
        digest = self._glances[path] = glance(path, kind)
        return digest

    def cwd_of(self, session: str) -> str:
        for client in self.clients.get(session, ()):
            return client.cwd
        transcript = self.transcripts(self.homes(session)).get(session)
        return self.glance(transcript).cwd if transcript else ""

    def presence(self, session: str, transcript: str | None, now: int) -> Presence:
        """For a session that is not being read."""
        clients = self.clients.get(session, [])
        by_registry = presence(clients, 0, True, now)
        if by_registry.live or transcript is None:
            return by_registry
        changed = modified(transcript)
        if QUIET_LIMIT < now - changed < DAY:  # a controller writes nothing while it waits for an agent
            listing = Listing()
            listing.add_session_folder(transcript.removesuffix(".jsonl"))
            changed = max([changed, *(modified(source.path) for source in listing.sources if source.kind == "agent")])
        exited = now - changed <= QUIET_LIMIT and self.glance(transcript).main.activity.exited
        return presence(clients, changed, exited, now)

    def newest_first(self) -> list[tuple[int, str, str | None]]:
        """When each session last changed, its id and its transcript, which a new one does not have yet."""
        transcripts = self.transcripts()
        found: list[tuple[int, str, str | None]] = [(modified(path), sid, path) for sid, path in transcripts.items()]
        for session, clients in self.clients.items():
            if session not in transcripts and not self.homes(session):
                found.append((max(max(client.started, client.status_since) for client in clients), session, None))
        return sorted(found, key=lambda entry: entry[:2], reverse=True)

    def last_active_first(self) -> list[tuple[int, str, str | None]]:
        """As `newest_first`, but by the records' own times if the folder was copied and has lost its file times."""
        found = self.newest_first()

        def by_records(entry: tuple[int, str, str | None]) -> tuple[int, str, str | None]:
            changed, session, transcript = entry
            return (self.glance(transcript).latest if transcript else changed), session, transcript

        if found and found[0][0] - by_records(found[0])[0] > HOUR:
            found[:_MOST_SORTED_BY_RECORDS] = sorted(
                map(by_records, found[:_MOST_SORTED_BY_RECORDS]), key=lambda entry: entry[:2], reverse=True
            )
        return found

    def live_sessions(self, now: int) -> list[str]:
        """Newest first."""
        return [
            session
            for changed, session, transcript in self.newest_first()
            if (session in self.clients or now - changed < DAY) and self.presence(session, transcript, now).live
        ]
