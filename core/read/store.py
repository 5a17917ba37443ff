"""The current digest of each file, from memory, the cache, or the file itself."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from tokwatch.core.claude.layout import Source
from tokwatch.core.claude.sidecars import Meta, read_meta
from tokwatch.core.read.cache import Cache, pack, unpack
from tokwatch.core.read.digest import Digest, Stamp
from tokwatch.core.read.reader import advance, stamp_of

Progress = Callable[[int, int], None]  # bytes read, and bytes to read

BYTES_WORTH_A_POOL = 100 << 20
_BYTES_WORTH_SAVING = 64 << 20


class Store:
    def __init__(self, cache: Cache | None = None, parallel: bool = False) -> None:
        self.digests: dict[str, Digest] = {}
        self.metas: dict[str, Meta] = {}
        self.unreadable: dict[str, str] = {}
        self.cache = cache
        self.parallel = parallel
        self._meta_stamps: dict[str, Stamp] = {}
        self._unsaved: dict[str, bytes | None] = {}

    def refresh(self, sources: Iterable[Source], progress: Progress | None = None) -> list[Source]:
        """Returns the sources that are new to this store, have changed, or have gone."""
        sources = list(sources)
        unknown = [source.path for source in sources if source.kind != "meta" and source.path not in self.digests]
        cached = self.cache.load(unknown) if self.cache else {}
        self.digests |= cached
        changed: list[Source] = []
        behind: list[tuple[Source, Stamp]] = []
        for source in sources:
            path = source.path
            try:
                stamp = stamp_of(path)
            except OSError as error:
                if self._fail(path, error):
                    changed.append(source)
                continue
            if source.kind == "meta":
                if stamp != self._meta_stamps.get(path) and self._refresh_meta(path, stamp):
                    changed.append(source)
            elif path not in self.digests or self.digests[path].stamp != stamp:
                behind.append((source, stamp))
                changed.append(source)
            elif path in cached:
                changed.append(source)
        if behind:
            self._catch_up(behind, progress or (lambda done, total: None))
        return changed

    def forget(self, path: str) -> None:
        for known in (self.digests, self.metas, self.unreadable, self._meta_stamps, self._unsaved):
            known.pop(path, None)

    def save(self) -> None:
        if self.cache:
            self.cache.save({path: packed or pack(self.digests[path]) for path, packed in self._unsaved.items()})
        self._unsaved.clear()

    def _refresh_meta(self, path: str, stamp: Stamp) -> bool:
        try:
            meta = read_meta(path, stamp.modified_ns // 1_000_000)
        except OSError as error:
            return self._fail(path, error)
        self._meta_stamps[path] = stamp
        self.unreadable.pop(path, None)
        if meta is not None:
            self.metas[path] = meta
        return meta is not None

    def _catch_up(self, behind: list[tuple[Source, Stamp]], progress: Progress) -> None:
        unread = {
            source.path: max(stamp.size - (self.digests[source.path].offset if source.path in self.digests else 0), 0)
            for source, stamp in behind
        }
        total, done = sum(unread.values()), 0
        if self.parallel and total > BYTES_WORTH_A_POOL:
            from tokwatch.core.read.pool import in_parallel  # multiprocessing is slow to import

            fresh = {(source, stamp): stamp.size for source, stamp in behind if source.path not in self.digests}
            for _, packed_by_path in in_parallel(_read_afresh, fresh):
                for path, packed in packed_by_path.items():
                    self.digests[path], self._unsaved[path] = unpack(packed), packed
                    done += unread.pop(path)
                progress(done, total)
        saved = done
        for source, stamp in behind:
            path = source.path
            if path in unread:
                try:
                    self.digests[path] = advance(path, source.kind, self.digests.get(path), stamp)
                except OSError as error:
                    self._fail(path, error)
                else:
                    self._unsaved[path] = None
                    self.unreadable.pop(path, None)
                done += unread[path]
                if done - saved > _BYTES_WORTH_SAVING:  # so that a run that is cut short has not read in vain
                    self.save()
                    saved = done
                progress(done, total)

    def _fail(self, path: str, error: OSError) -> bool:
        """Returns whether anything was known about the file."""
        known = path in self.digests or path in self.metas
        self.forget(path)
        if not isinstance(error, FileNotFoundError):
            self.unreadable[path] = error.strerror or str(error)
        return known


def _read_afresh(files: list[tuple[Source, Stamp]]) -> dict[str, bytes]:
    """A worker's share. What it cannot read is left for the store to try, and to report."""
    packed = {}
    for source, stamp in files:
        with suppress(OSError):
            packed[source.path] = pack(advance(source.path, source.kind, None, stamp))
    return packed
