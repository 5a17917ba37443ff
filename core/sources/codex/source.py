"""Finds and reads Codex CLI's sessions. It opens only their transcripts and `session_index.jsonl` in Codex's folder."""

import os
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from tokwatch.core.errors import UserError
from tokwatch.core.files import file_version, version_of
from tokwatch.core.model.clients import ClientProcess, ClientTraits
from tokwatch.core.model.events import OWN, Detail, Titled
from tokwatch.core.model.streams import Locator, Stream, Version
from tokwatch.core.sources import jsonl
from tokwatch.core.sources.clients import CLIENTS
from tokwatch.core.sources.codex import names, tools
from tokwatch.core.sources.codex.cursor import Cursor
from tokwatch.core.sources.codex.fixes import CodexFixes
from tokwatch.core.sources.codex.listing import HARNESS, RolloutIndex
from tokwatch.core.sources.codex.liveness import LiveSessions
from tokwatch.core.sources.codex.reader import Reader
from tokwatch.core.sources.codex.records import LINE, message_text
from tokwatch.core.sources.codex.rollout import COMPRESSED, PLAIN, head_of, open_rollout, tail_of
from tokwatch.core.sources.commands import checksum
from tokwatch.core.sources.protocol import Batch, SessionInfo, SessionPreview, Source


class CodexSource(Source):
    traits = ClientTraits(
        harness=HARNESS,
        name=CLIENTS[HARNESS].name,
        clear="/new",
        fixes=CodexFixes,
        how_to_stop="To stop it in Codex: ask Codex to interrupt that agent by its name. "
        "Esc stops only the thread that is on screen.",
        logs_limits=True,
        keeps_files_open=True,
        id_length=13,  # an id begins with the time
    )

    def __init__(self, home: str) -> None:
        if os.path.exists(home) and not os.path.isdir(home):
            raise UserError(f"{home} is not a folder; Codex's folder is the one that holds `sessions`")
        if os.path.basename(home) == "sessions" and not os.path.exists(os.path.join(home, "sessions")):
            raise UserError(f"Codex's folder is the one that holds `sessions`: try {os.path.dirname(home)}")
        self.home = home
        self._listing = RolloutIndex(home)
        self._liveness = LiveSessions(home, self._listing)
        self.unreadable = self._listing.unreadable

    def sessions(self) -> list[SessionInfo]:
        return list(self._listing.sessions())

    def _unmasked_preview(self, session: str) -> SessionPreview:
        streams = self._listing.scan_once().streams.get(session)
        if not streams:
            return SessionPreview()
        path = streams[0].id
        title = names.title_of(self.home, session) or names.first_prompt_title(path, version_of(path))
        latest = max((stream.id for stream in streams if not stream.agent), key=os.path.basename, default=path)
        end = tail_of(latest, version_of(latest))  # a rewind goes on in a new file
        return SessionPreview(self._listing.heads[path].cwd, title, end.context, end.last_active)

    def last_change(self, session: str, since: int) -> int:
        versions = {stream.id: version_of(stream.id) for stream in self._listing.scan_once().streams.get(session, ())}
        path = max(versions, key=lambda path: versions[path].modified, default=None)
        if path is None or versions[path].modified < since:
            return 0
        return versions[path].last_active(tail_of(path, versions[path]).last_active)

    def clients(self) -> dict[str, list[ClientProcess]]:
        return self._liveness.clients()

    def session_at(self, path: str) -> str | None:
        head = head_of(path) if path.endswith((PLAIN, COMPRESSED)) and os.path.isfile(path) else None
        if head is None:
            return None
        self._listing.add(path)
        return self._listing.session_of.get(head.thread)

    def streams(self, session: str, copied_from: Collection[str] = ()) -> list[Stream]:
        listing = self._listing
        listing.scan()
        found = list(listing.streams.get(session, ()))
        # The oldest forks do not mark what they copied, so their originals must be read too.
        latest = found[0] if found else None
        while latest and not (head := listing.heads[latest.id]).is_numbered:
            originals = listing.streams.get(head.forked_from)
            if not originals or originals[0] in found:
                break
            latest = originals[0]
            found.append(latest)
        return found

    def all_streams(self) -> Iterator[Stream]:
        self._listing.scan()
        return (stream for streams in self._listing.streams.values() for stream in streams)

    def version(self, stream: Stream) -> Version:
        version, title = file_version(stream.id), self._title_of(stream)
        return replace(version, stamp=version.stamp ^ checksum(title)) if title else version

    def _unmasked_events(self, stream: Stream, cursor: bytes, detail: Detail) -> Batch:
        detailed, may_grow = detail != "figures", not stream.id.endswith(COMPRESSED)
        with open_rollout(stream.id, jsonl.BUFFER_SIZE) as file:
            batch = jsonl.read_batch(file, LINE, cursor, Cursor, lambda at: Reader(stream, at, detailed).read, may_grow)
        if title := self._title_of(stream):
            batch.events.append(Titled(OWN, 0, 0, title))
        return batch

    def _unmasked_text(self, locator: Locator) -> str:
        with open_rollout(locator.stream.id) as file:
            for payload in (line.payload for line in jsonl.records_at(file, locator.at, LINE) if line.payload):
                return tools.input_or_output_of(payload) if locator.tool else message_text(payload)
        return ""

    def watch_paths(self, session: str) -> list[str]:
        if not session:
            return [*self._listing.scan_once().newest_folders, self._liveness.folder]
        return list({os.path.dirname(stream.id) for stream in self._listing.scan_once().streams.get(session, ())})

    def _title_of(self, stream: Stream) -> str:
        return names.title_of(self.home, stream.session) if stream.kind == "controller" else ""
