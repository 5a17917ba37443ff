"""The current log of each stream: from memory, from the cache, or read on from the source."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from tokwatch.core.model.events import OWN
from tokwatch.core.model.streams import Stream, Version
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.cache import Cache, Entry
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.logs import StreamLog
from tokwatch.core.store.pool import in_batches, in_parallel

Progress = Callable[[int, int], None]  # bytes read, and bytes to read

BYTES_WORTH_A_POOL = 48 << 20
_BYTES_WORTH_SAVING = 64 << 20
_SHELF = "logs"


class Store:
    def __init__(
        self, sources: Sources, cache: Cache | None = None, detailed: bool = True, parallel: bool = False
    ) -> None:
        """A log that is not `detailed` knows nothing of tool calls."""
        self.sources, self.cache = sources, cache
        self.logs: dict[str, StreamLog] = {}  # by stream id, as is the next
        self.unreadable: dict[str, str] = {}
        self._detailed, self._parallel = detailed, parallel
        self._unsaved: dict[str, bytes | None] = {}

    def refresh(self, streams: Iterable[Stream], progress: Progress | None = None) -> list[Stream]:
        """Returns the streams that are new to this store, have changed, or have gone."""
        streams = list(streams)
        cached = self._load([stream.id for stream in streams if stream.id not in self.logs])
        changed: list[Stream] = []
        behind: dict[Stream, Version] = {}
        for stream in streams:
            log = self.logs.get(stream.id)
            try:
                version = self.sources.of(stream).version(stream)
            except OSError as error:
                self._fail(stream, error)
                if log:
                    changed.append(stream)
                continue
            if log is None or log.version != version:
                behind[stream] = version
            if stream in behind or stream.id in cached:
                changed.append(stream)
        if behind:
            self._catch_up(behind, progress or (lambda done, total: None))
        return changed

    def forget(self, stream_id: str) -> None:
        for known in (self.logs, self.unreadable, self._unsaved):
            known.pop(stream_id, None)

    def save(self) -> None:
        if self.cache:
            entries = (Entry(name, packed or encode(self.logs[name]), [name]) for name, packed in self._unsaved.items())
            self.cache.save(_SHELF, entries)
        self._unsaved.clear()

    def _load(self, stream_ids: list[str]) -> dict[str, StreamLog]:
        packed = self.cache.load(_SHELF, stream_ids) if self.cache and stream_ids else {}
        logs = {name: decode(content, StreamLog) for name, content in packed.items()}
        usable = {name: log for name, log in logs.items() if log.is_detailed or not self._detailed}
        self.logs |= usable
        return usable

    def _catch_up(self, behind: dict[Stream, Version], progress: Progress) -> None:
        unread = {
            stream: max(version.size - (self.logs[stream.id].version.size if stream.id in self.logs else 0), 0)
            for stream, version in behind.items()
        }
        total, done = sum(unread.values()), 0
        if self._parallel and total > BYTES_WORTH_A_POOL:
            fresh = {
                (stream, version): version.size for stream, version in behind.items() if stream.id not in self.logs
            }
            for _, packed_logs in in_parallel(
                partial(_read_afresh, self.sources.homes, self._detailed), in_batches(fresh)
            ):
                for stream, packed in packed_logs.items():
                    self.logs[stream.id], self._unsaved[stream.id] = decode(packed, StreamLog), packed
                    done += unread.pop(stream)
                progress(done, total)
        saved = done
        for stream, size in unread.items():
            try:
                source = self.sources.of(stream)
                self.logs[stream.id] = read_on(source, stream, behind[stream], self.logs.get(stream.id), self._detailed)
            except OSError as error:
                self._fail(stream, error)
            else:
                self._unsaved[stream.id] = None
                self.unreadable.pop(stream.id, None)
            done += size
            if done - saved > _BYTES_WORTH_SAVING:  # so that a run that is cut short has not read in vain
                self.save()
                saved = done
            progress(done, total)

    def _fail(self, stream: Stream, error: OSError) -> None:
        self.forget(stream.id)
        if not isinstance(error, FileNotFoundError):
            self.unreadable[stream.id] = error.strerror or str(error)


def read_on(source: Source, stream: Stream, version: Version, log: StreamLog | None, detailed: bool) -> StreamLog:
    """The same log, moved on; or a new one, if the stream is no longer the one that was read."""
    detailed, more = detailed or bool(log and log.is_detailed), True
    while log is None or more:
        batch = source.read(stream, log.cursor if log else b"", detailed)
        if log is None or batch.from_the_start:
            log = StreamLog(is_detailed=detailed)
            if stream.kind in ("controller", "agent"):
                log.agent(OWN)
        log.take(batch.events)
        log.cursor, more = batch.cursor, batch.more
        log.damaged += batch.damaged
        log.too_long += batch.too_long
    log.version = version
    return log


def _read_afresh(homes: list[Home], detailed: bool, streams: list[tuple[Stream, Version]]) -> dict[Stream, bytes]:
    """A worker's share. What it cannot read is left for the store to try, and to report."""
    sources, packed = Sources(homes), {}
    for stream, version in streams:
        with suppress(OSError):
            packed[stream] = encode(read_on(sources.of(stream), stream, version, None, detailed))
    return packed
