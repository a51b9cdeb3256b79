"""Splits work into batches, and runs it on threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from registry.records.limits import BATCH_CHUNKS

WORKERS = min(6, (os.cpu_count() or 1) + 1)

_In = TypeVar("_In")

_Out = TypeVar("_Out")


def batches(items: Iterable[_In], size_of: Callable[[_In], int], limit: int) -> Iterator[list[_In]]:
    """Group items into batches of at most `limit` bytes and BATCH_CHUNKS items. A larger item gets its own batch."""
    batch: list[_In] = []
    size = 0
    for item in items:
        if batch and (size + size_of(item) > limit or len(batch) == BATCH_CHUNKS):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    if batch:
        yield batch


def parallel_map(
    work: Callable[[_In], _Out], items: Iterable[_In], workers: int = WORKERS
) -> Generator[_Out, None, None]:
    """Like `map`, on threads. Keeps the order, and runs only a little ahead of the consumer, to bound memory."""
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[_Out]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
