"""Keeps each transcript's parsed log up to date: from memory, from the cache, or by reading what was added."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from tokwatch.core.model.events import OWN, ContextLoaded, Detail, Event, ReplyText, ToolEnded, ToolStarted
from tokwatch.core.model.streams import Stream, Version
from tokwatch.core.sources.known import Sources
from tokwatch.core.sources.protocol import Batch, Source
from tokwatch.core.store.cache import Cache, CacheEntry
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.history.file import History
from tokwatch.core.store.logs import StreamLog
from tokwatch.core.store.undone import KnownCalls, calls_in_history, calls_in_log, needs_rereading, with_deleted_calls

Progress = Callable[[int, int], None]  # bytes read, and bytes to read

_BYTES_WORTH_SAVING = 64 << 20
_SHELF = "logs"
_DETAILS = frozenset({ToolStarted, ToolEnded, ReplyText, ContextLoaded})


class Store:
    def __init__(self, sources: Sources, cache: Cache | None = None, detailed: bool = True) -> None:
        """Makes an empty store. Unless it is `detailed`, its logs leave out tool calls."""
        self.sources, self.cache = sources, cache
        self.logs: dict[str, StreamLog] = {}  # by stream id
        self.unreadable: dict[str, str] = {}  # the error, by stream id
        self._detailed = detailed
        self._unsaved: dict[str, Stream] = {}  # by id
        self.history: History | None = None  # gives back the calls that a client has deleted
        self.unkept: set[str] = set()  # streams that have been read since history last took them, and can lose calls

    def refresh(self, streams: Iterable[Stream], progress: Progress | None = None) -> list[Stream]:
        """Brings these streams' logs up to date, and returns the streams that are new, have changed, or have gone."""
        streams = list(streams)
        loaded = self._load_from_cache([stream.id for stream in streams if stream.id not in self.logs])
        cached = {name: log for name, log in loaded.items() if log.is_detailed or not self._detailed}
        self.logs |= cached
        changed: list[Stream] = []
        behind: dict[Stream, Version] = {}
        for stream in streams:
            log = self.logs.get(stream.id)
            try:
                version = self.sources.of(stream).version(stream)
            except OSError as error:
                self._note_read_error(stream, error)
                if log:
                    changed.append(stream)
                continue
            if log is None or log.version != version:
                behind[stream] = version
            else:
                self.unreadable.pop(stream.id, None)
            if stream in behind or stream.id in cached:
                changed.append(stream)
        deleting = [stream for stream in changed if self.sources.of(stream).traits.deletes_calls]
        before = {stream: self.logs.get(stream.id) or loaded.get(stream.id) for stream in deleting}
        shrunk = {s for s, log in before.items() if log and s in behind and behind[s].size < log.version.size}
        if behind:
            self._read_changed_streams(behind, progress or (lambda done, total: None))
        self._restore_calls(before, shrunk)
        return changed

    def read_with_sizes(self, streams: Iterable[Stream]) -> dict[Stream, list[Event]]:
        """Reads these streams' events, with text sizes. It also builds their logs, without tool calls and uncached.

        A stream that cannot be read is skipped; `refresh` tries it again and reports the error.
        """
        found = {}
        for stream in streams:
            with suppress(OSError):
                source, log = self.sources.of(stream), _empty_log(stream, detailed=False)
                log.version = source.version(stream)
                whole = read_whole(source, stream, "sizes")
                log.take(replace(whole, events=[event for event in whole.events if type(event) not in _DETAILS]))
                found[stream] = whole.events
                self.logs[stream.id] = log
        return found

    def forget(self, stream_id: str) -> None:
        for known in (self.logs, self.unreadable, self._unsaved):
            known.pop(stream_id, None)
        self.unkept.discard(stream_id)

    def save(self) -> None:
        if self.cache:
            entries = (CacheEntry(name, encode(self.logs[name]), [stream]) for name, stream in self._unsaved.items())
            self.cache.save(_SHELF, entries)
        self._unsaved.clear()

    def _load_from_cache(self, stream_ids: list[str]) -> dict[str, StreamLog]:
        packed = self.cache.load(_SHELF, stream_ids) if self.cache and stream_ids else {}
        return {name: decode(content, StreamLog) for name, content in packed.items()}

    def _restore_calls(self, before: dict[Stream, StreamLog | None], shrunk: set[Stream]) -> None:
        """Puts calls that the client deleted back into each log, taking them from history or from the previous log.

        A stream that has shrunk is always read again: if its last turn is gone, that must not set the context size.
        """
        streams = [stream for stream in before if stream.id in self.logs and stream.id not in self.unreadable]
        kept = calls_in_history(self.history, streams) if self.history and streams else {}
        for stream in streams:
            log, seen = self.logs[stream.id], [*kept.get(stream, ()), *calls_in_log(before[stream])]
            self.unkept.add(stream.id)
            if stream in shrunk or needs_rereading(log, seen):
                try:
                    self.logs[stream.id] = _reread(self.sources.of(stream), stream, log, seen)
                    self._unsaved[stream.id] = stream
                except OSError as error:
                    log = self.logs[stream.id] = before[stream] or log  # that one still has the deleted calls
                    log.version = Version()  # so that it is tried again
                    self._note_read_error(stream, error)

    def start_afresh(self, stream_ids: Iterable[str]) -> None:
        """Drops these streams' logs from memory and from the cache, so that they are next read from the start."""
        stream_ids = list(stream_ids)
        for name in stream_ids:
            self.forget(name)
        if self.cache:
            self.cache.remove(_SHELF, stream_ids)

    def _read_changed_streams(self, behind: dict[Stream, Version], progress: Progress) -> None:
        unread = {
            stream: max(version.size - (self.logs[stream.id].version.size if stream.id in self.logs else 0), 0)
            for stream, version in behind.items()
        }
        total, done, saved = sum(unread.values()), 0, 0
        for stream, size in unread.items():
            try:
                source = self.sources.of(stream)
                self.logs[stream.id] = _update_log(
                    source, stream, behind[stream], self.logs.get(stream.id), self._detailed
                )
            except OSError as error:
                self._note_read_error(stream, error)
            else:
                self._unsaved[stream.id] = stream
                self.unreadable.pop(stream.id, None)
            done += size
            if done - saved > _BYTES_WORTH_SAVING:  # so that a run that is cut short has not read in vain
                self.save()
                saved = done
            progress(done, total)

    def _note_read_error(self, stream: Stream, error: OSError) -> None:
        is_gone = isinstance(error, FileNotFoundError)
        if is_gone or not self.sources.of(stream).traits.deletes_calls:  # or the log may be all that has some call
            self.forget(stream.id)
        if not is_gone:
            self.unreadable[stream.id] = error.strerror or str(error)


def read_batches(
    source: Source, stream: Stream, detail: Detail, cursor: bytes = b"", with_requests: bool = False
) -> Iterator[Batch]:
    """Yields all that follows the cursor, in at least one batch. Raises OSError."""
    more = True
    while more:
        batch = source.read(stream, cursor, detail, with_requests)
        cursor, more = batch.cursor, batch.more
        yield batch


def read_whole(source: Source, stream: Stream, detail: Detail, so_far: Batch | None = None) -> Batch:
    """Returns the whole stream as one batch, reading on from `so_far`, which it extends. Raises OSError."""
    whole = so_far or Batch([], b"")
    for batch in read_batches(source, stream, detail, whole.cursor):
        if batch.from_the_start:  # the stream has been replaced
            whole.events, whole.damaged, whole.too_long = [], 0, 0
        whole.events += batch.events
        whole.cursor = batch.cursor
        whole.damaged += batch.damaged
        whole.too_long += batch.too_long
    return whole


def _update_log(source: Source, stream: Stream, version: Version, log: StreamLog | None, detailed: bool) -> StreamLog:
    """Reads what was added to the stream into its log, and returns that, or a new log if the stream was replaced."""
    detailed = detailed or bool(log and log.is_detailed)
    log = log or _empty_log(stream, detailed)
    for batch in read_batches(source, stream, _detail_level(detailed), log.cursor):
        if batch.from_the_start:
            log = _empty_log(stream, detailed)
        log.take(batch)
    log.version = version
    return log


def _reread(source: Source, stream: Stream, stale: StreamLog, seen: list[KnownCalls]) -> StreamLog:
    """Reads the stream again into a new log, with its deleted calls put back so that turn numbers include them."""
    log, whole = _empty_log(stream, stale.is_detailed), read_whole(source, stream, _detail_level(stale.is_detailed))
    log.take(replace(whole, events=list(with_deleted_calls(whole.events, seen))))
    log.version = stale.version
    return log


def _detail_level(detailed: bool) -> Detail:
    return "all" if detailed else "figures"


def _empty_log(stream: Stream, detailed: bool) -> StreamLog:
    log = StreamLog(is_detailed=detailed)
    if stream.kind in ("controller", "agent"):
        log.agent(OWN)
    return log
