"""A first read of many files, on all cores."""

import gc
import os
import signal
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import suppress

from tokwatch.core.claude.layout import Source
from tokwatch.core.read.cache import pack, unpack
from tokwatch.core.read.digest import Digest, Stamp
from tokwatch.core.read.reader import advance

Job = tuple[Source, Stamp]

_BATCH_BYTES = 16 << 20
_MOST_WORKERS = 16


def read_in_parallel(jobs: list[Job]) -> Iterator[tuple[str, Digest, bytes]]:
    """Leaves out whatever a worker could not read, or everything where processes cannot be started."""
    batches = _batches(jobs)
    workers = min(os.cpu_count() or 1, len(batches), _MOST_WORKERS)
    if workers < 2:
        return
    with suppress(OSError, NotImplementedError, BrokenExecutor):
        pool = ProcessPoolExecutor(workers, initializer=_prepare_worker)
        try:
            for finished in as_completed([pool.submit(_read_batch, batch) for batch in batches]):
                for path, packed in finished.result():
                    yield path, unpack(packed), packed
        finally:
            pool.shutdown(cancel_futures=True)


def _batches(jobs: list[Job]) -> list[list[Job]]:
    """Largest files first, so that no worker is left with a long one at the end."""
    batches: list[list[Job]] = []
    size = _BATCH_BYTES
    for job in sorted(jobs, key=lambda job: -job[1].size):
        if size >= _BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(job)
        size += job[1].size
    return batches


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.disable()  # reading makes no cycles


def _read_batch(batch: list[Job]) -> list[tuple[str, bytes]]:
    results = []
    for source, stamp in batch:
        with suppress(OSError):
            results.append((source.path, pack(advance(source.path, source.kind, None, stamp))))
    return results
