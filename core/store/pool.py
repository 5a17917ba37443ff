"""Spreads a first reading of many files over worker processes."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

Batch = TypeVar("Batch")
Result = TypeVar("Result")

_LARGE_BLOCK_BYTES = 16 << 20
_MOST_WORKERS = 16


def run_batches(
    work: Callable[[Batch], Result], batches: Sequence[Batch], uses_workers: bool
) -> Iterator[tuple[Batch, Result]]:
    """Yields (batch, `work(batch)`) in any order. If the worker pool fails, the rest runs in this process."""
    left = dict(enumerate(batches))
    workers = min(os.cpu_count() or 1, len(batches), _MOST_WORKERS)
    if uses_workers and workers > 1:
        from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed  # slow to import

        with suppress(OSError, NotImplementedError, BrokenExecutor):
            pool = ProcessPoolExecutor(workers, initializer=_prepare_worker)
            try:
                submitted = {pool.submit(work, batch): index for index, batch in left.items()}
                for finished in as_completed(submitted):
                    result = finished.result()
                    yield left.pop(submitted.pop(finished)), result
            finally:
                pool.shutdown(cancel_futures=True)
    yield from ((batch, work(batch)) for batch in left.values())


def _prepare_worker() -> None:
    import signal  # slow to import, as is the next
    import threading

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.disable()  # reading makes no cycles
    # Once glibc has freed this much at once, it stops handing each block's pages back, which took 4% of the time.
    bytes(_LARGE_BLOCK_BYTES)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Ends this worker when its parent dies. Otherwise it would wait for work for ever."""
    from multiprocessing import parent_process  # slow to import

    if parent := parent_process():
        parent.join()
        os._exit(1)
