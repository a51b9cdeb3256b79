"""Asks MLflow about the next versions while one is imported, since most of an import is waiting for its answers."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from registry.transfer.mlflow.messages import CONCURRENT_REQUESTS

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def read_ahead(read: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[tuple[_Item, Future[_Result]]]:
    """Yields each item in order with its result, and has started to read the next few."""
    pool = ThreadPoolExecutor(CONCURRENT_REQUESTS - 1)  # the caller makes requests too
    started = deque[tuple[_Item, Future[_Result]]]()
    try:
        for index, item in enumerate(items):
            started.append((item, pool.submit(read, item)))
            # The first goes alone: storage clients such as boto3 cannot be set up by two threads at once.
            if index == 0 or len(started) >= CONCURRENT_REQUESTS:
                wait([started[0][1]])
                yield started.popleft()
        yield from started
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # an interruption does not wait for MLflow
