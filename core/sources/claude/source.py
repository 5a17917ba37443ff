"""Finds and reads Claude Code's sessions, by implementing the `Source` protocol."""

import codecs
import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from tokwatch.core.errors import UserError
from tokwatch.core.files import version_of
from tokwatch.core.model.clients import ClientProcess, ClientTraits
from tokwatch.core.model.events import OWN, AgentDescribed, AgentFacts, Detail
from tokwatch.core.model.streams import Locator, Stream
from tokwatch.core.projects import ancestors
from tokwatch.core.sources import jsonl
from tokwatch.core.sources.claude import layout
from tokwatch.core.sources.claude.cursor import Cursor
from tokwatch.core.sources.claude.fixes import ClaudeFixes
from tokwatch.core.sources.claude.layout import ProjectFolders
from tokwatch.core.sources.claude.preview import head_of, tail_of
from tokwatch.core.sources.claude.reader import Reader
from tokwatch.core.sources.claude.records import RECORD, text_of
from tokwatch.core.sources.claude.session_files import SessionFiles
from tokwatch.core.sources.claude.sidecars import RunningClients, internal_agent_name, read_agent_meta
from tokwatch.core.sources.clients import CLIENTS
from tokwatch.core.sources.prompts import masked_title
from tokwatch.core.sources.protocol import Batch, HookSetup, SessionInfo, SessionPreview, Source
from tokwatch.core.words import clean, is_safe_id


class ClaudeSource(Source):
    traits = ClientTraits(
        harness=layout.HARNESS,
        name=CLIENTS[layout.HARNESS].name,
        clear="/clear",
        fixes=ClaudeFixes,
        how_to_stop="To stop it in Claude Code: open /tasks, select it and press x, or ask Claude to stop it. "
        "Esc does not stop a background agent.",
        has_guard=True,
    )

    def __init__(self, home: str) -> None:
        if os.path.exists(home) and not os.path.isdir(home):
            raise UserError(f"{home} is not a folder; the config folder is the one that holds `projects`")
        if os.path.basename(home) == layout.projects_folder("") and not os.path.exists(layout.projects_folder(home)):
            raise UserError(f"the config folder is the one that holds `projects`: try {os.path.dirname(home)}")
        self.home = home
        self._projects = ProjectFolders(home)
        self._registry = RunningClients(layout.running_clients_folder(home))
        self._files: dict[str, SessionFiles] = {}
        self._locations: dict[str, str] = {}  # transcripts, by session
        self.unreadable = self._projects.unreadable

    def sessions(self) -> list[SessionInfo]:
        self._projects.scan()
        for files in self._files.values():
            files.check_siblings()
        self._locations = layout.transcripts_in(self._projects.by_path.values())
        return [SessionInfo(name, version_of(path).modified, path) for name, path in self._locations.items()]

    def _unmasked_preview(self, session: str) -> SessionPreview:
        path = self._transcript_path(session)
        head, tail = head_of(path), tail_of(path)
        return SessionPreview(
            cwd=tail.cwd or (head.opened.cwd if head.opened else ""),
            title=tail.title or head.title or head.command or masked_title(head.prompt),
            context=tail.context,
            last_active=tail.last_active,
            exited=tail.exited,
            is_teammate=bool(head.opened and head.opened.teammate),
        )

    def last_change(self, session: str, since: int) -> int:
        path, listing = self._transcript_path(session), layout.AgentFileLister(self._projects)
        listing.add_session_folder(path.removesuffix(".jsonl"))  # a controller writes nothing while it waits
        agents = {stream.id: version_of(stream.id) for stream in listing.streams if stream.kind == "agent"}
        newest = sorted(agents.items(), key=lambda pair: pair[1].modified)[-1:]
        fresh = [pair for pair in ((path, version_of(path)), *newest) if pair[1].modified >= since]
        return max((version.last_active(tail_of(each).last_active) for each, version in fresh), default=0)

    def clients(self) -> dict[str, list[ClientProcess]]:
        return self._registry.clients()

    def session_at(self, path: str) -> str | None:
        session, file = self._session_of_path(path)
        if session:
            self._files[session] = SessionFiles(session, self._projects, file)
        return session or None

    def predecessor(self, session: str) -> str:
        return self._files_of(session).predecessor()

    def streams(self, session: str, copied_from: Collection[str] = ()) -> list[Stream]:
        return self._files_of(session).streams(copied_from)

    def all_streams(self) -> Iterator[Stream]:
        self._projects.scan()
        listing = layout.AgentFileLister(self._projects)
        for project in self._projects.by_path.values():
            yield from (*project.transcripts.values(), *project.flat_agents)
            for folder in project.folders.values():
                listing.add_session_folder(folder)
        yield from listing.streams

    def _unmasked_events(self, stream: Stream, cursor: bytes, detail: Detail) -> Batch:
        if stream.kind == "facts":
            facts = read_agent_meta(stream.id)
            return Batch([AgentDescribed(OWN, 0, 0, facts)] if facts else [], b"")
        with open(stream.id, "rb", jsonl.BUFFER_SIZE) as file:
            batch = jsonl.read_batch(file, RECORD, cursor, Cursor, lambda at: Reader(stream.kind, at, detail).read)
        if batch.from_the_start and (helper := internal_agent_name(stream.agent)):
            batch.events.append(AgentDescribed(OWN, 0, 0, AgentFacts(helper=helper)))
        return batch

    def _unmasked_text(self, locator: Locator) -> str:
        with open(locator.stream.id, "rb") as file:
            for record in jsonl.records_at(file, locator.at, RECORD):
                content = record.message.content if record.message else record.result or record.content
                for block in content if locator.tool and isinstance(content, list) else ():
                    if block.id == locator.tool:
                        return bytes(block.input).decode(errors="replace")
                    if block.tool_use_id == locator.tool:
                        return text_of(block.content)
                if not locator.tool and (words := text_of(content)):
                    return words
        return ""

    def watch_paths(self, session: str) -> list[str]:
        if not session:
            return [layout.projects_folder(self.home), layout.running_clients_folder(self.home)]
        files = self._files_of(session)
        return [*files.homes, *files.folders]

    def hook_obstacle(self, cwd: str, needs_all: bool = False) -> str | None:
        from tokwatch.core.sources.claude.setup.obstacles import hook_obstacle  # slow to import

        return hook_obstacle(self.home, cwd, needs_all)

    def hook_setup(self, cwd: str, adds_brake: bool = False) -> HookSetup | None:
        from tokwatch.core.sources.claude.setup.obstacles import hook_setup  # slow to import

        return hook_setup(self.home, cwd, adds_brake)

    def _files_of(self, session: str) -> SessionFiles:
        if session not in self._files:
            self._files[session] = SessionFiles(session, self._projects)
            self._files[session].locate()
        return self._files[session]

    def _transcript_path(self, session: str) -> str:
        if session in self._locations and session not in self._files:
            return self._locations[session]
        files = self._files_of(session)
        files.locate()
        return files.transcripts[0].id if files.transcripts else ""

    def _session_of_path(self, path: str) -> tuple[str, str]:
        """Returns the session that a path belongs to, and that session's transcript, which may be gone."""
        folder, name = os.path.split(path)
        if os.path.isdir(path):
            return (clean(name), f"{path}.jsonl") if os.path.isdir(layout.agents_folder(path)) else ("", "")
        for above in ancestors(folder):
            session_folder = os.path.dirname(above)
            if above == layout.agents_folder(session_folder) and name.startswith("agent-"):
                return clean(os.path.basename(session_folder)), f"{session_folder}.jsonl"
        with suppress(FileNotFoundError), open(path, "rb") as file:
            if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # as Windows PowerShell redirects output
                raise UserError(f"{path} is UTF-16 text; save it as UTF-8")
        head = head_of(path)
        named, stem = head.opened.session if head.opened else "", clean(name.removesuffix(".jsonl"))
        if name.startswith("agent-") and is_safe_id(named):
            project = next((os.path.dirname(up) for up in ancestors(folder) if os.path.basename(up) == named), folder)
            return named, layout.transcript_path(project, named)
        if os.path.basename(os.path.dirname(folder)) == layout.projects_folder("") and name.endswith(".jsonl"):
            return stem, path
        if head.opened or head.has_result:
            return named if is_safe_id(named) else stem, path
        return "", ""
