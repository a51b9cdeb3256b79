"""Queues the requests that read models, shares the readers fairly, and cancels the jobs that nobody waits for."""

import hashlib
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import wait as wait_for
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from registry.protocol.requests import Answer, Request
from registry.records.errors import Unavailable
from registry.records.tokens import Caller, TokenRole
from registry.server.reader_processes import Cancelled, ReaderPool

_log = logging.getLogger("registry.server")

# Each role that a request can require has a lane with this many slots, so that diffs, pushes and maintenance never wait
# for each other. No token may fill all the slots of a lane.
_SLOTS: dict[TokenRole, int] = {"read": 3, "write": 4, "admin": 3}
_MAX_QUEUED = 256
_MAX_QUEUED_PER_TOKEN = 64
_RETURN_SECONDS = 30  # how long a job keeps running after a 202, waiting for its client to poll again
_UNCOLLECTED_SECONDS = 120
_REMEMBERED_SECONDS = 600
_CHECK_SECONDS = 0.25


class StillWorking(Exception):
    """The wait timed out, and the job is still queued or running."""


@dataclass(eq=False)
class _Job:
    caller: Caller
    request: Request[Any]
    lane: TokenRole
    return_seconds: float
    future: Future[Any] = field(default_factory=Future)
    abandoned_after: float = math.inf
    cancelled: bool = False


class Jobs:
    def __init__(self, readers: ReaderPool) -> None:
        self._readers = readers
        self._queued: list[_Job] = []
        self._running: list[_Job] = []
        # Jobs whose client got a 202 and will poll again. Only these are reused: any other result could be out of date.
        self._parked: dict[bytes, _Job] = {}
        self._parked_at: dict[bytes, float] = {}
        self._lock = threading.RLock()

    def run(
        self,
        caller: Caller,
        request: Request[Answer],
        lane: TokenRole,
        wait: float | None,
        client_left: Callable[[], bool],
    ) -> Answer:
        """Raises StillWorking after `wait` seconds, and Cancelled once the client has left and the job has ended."""
        key = hashlib.sha256(msgspec.json.encode([caller, type(request).__name__, request])).digest()
        job = self._resume_or_submit(key, caller, request, lane)
        deadline = time.monotonic() + (math.inf if wait is None else wait)
        while not wait_for([job.future], min(_CHECK_SECONDS, max(0, deadline - time.monotonic()))).done:
            with self._lock:
                if client_left():  # keep waiting, since the job may be reading the request's temporary file
                    job.cancelled, deadline = True, math.inf
                    self._schedule()
                elif time.monotonic() >= deadline:
                    job.abandoned_after = time.monotonic() + job.return_seconds
                    self._parked[key], self._parked_at[key] = job, time.monotonic()
                    raise StillWorking
        answer: Answer = job.future.result()
        return answer

    def close(self) -> None:
        with self._lock:
            while self._queued:
                self._queued.pop().future.set_exception(Unavailable("The server is shutting down."))
        self._readers.close()

    def _resume_or_submit(self, key: bytes, caller: Caller, request: Request[Any], lane: TokenRole) -> _Job:
        with self._lock:
            self._schedule()
            now = time.monotonic()
            # Behind a load balancer, a client polls other servers in between. A client that was slow to return gets
            # more time, or its job would be cancelled and restarted for ever.
            return_seconds = _RETURN_SECONDS + 2 * (now - self._parked_at.pop(key, now))
            if job := self._parked.pop(key, None):
                job.abandoned_after, job.return_seconds = math.inf, max(job.return_seconds, return_seconds)
                return job
            tokens = [job.caller.name for job in self._queued if job.lane == lane]
            if tokens.count(caller.name) >= _MAX_QUEUED_PER_TOKEN:
                raise Unavailable(f"The token {caller.name} has too many requests waiting. Try again shortly.", "busy")
            if len(tokens) >= _MAX_QUEUED:
                raise Unavailable("The server has too many requests waiting. Try again shortly.", "busy")
            self._queued.append(job := _Job(caller, request, lane, return_seconds))
            self._schedule()
            return job

    def _schedule(self) -> None:
        """Drops abandoned jobs, and starts queued jobs in the free slots. The caller holds the lock."""
        now = time.monotonic()
        for job in [job for job in self._queued if self._is_abandoned(job)]:
            self._queued.remove(job)
            job.future.set_exception(Cancelled())
        self._parked_at = {
            key: since
            for key, since in self._parked_at.items()
            if now - since < _REMEMBERED_SECONDS or key in self._parked
        }
        self._parked = {
            key: job
            for key, job in self._parked.items()
            if not job.cancelled and not (job.future.done() and now > job.abandoned_after + _UNCOLLECTED_SECONDS)
        }
        for lane in _SLOTS:
            while next_job := self._next_job(lane):
                self._queued.remove(next_job)
                self._running.append(next_job)
                threading.Thread(target=self._execute, args=(next_job,), daemon=True).start()

    def _next_job(self, lane: TokenRole) -> _Job | None:
        """The oldest job of the token that has the fewest running."""
        running = Counter(job.caller.name for job in self._running if job.lane == lane)
        if running.total() == _SLOTS[lane]:
            return None
        allowed = (job for job in self._queued if job.lane == lane and running[job.caller.name] < _SLOTS[lane] - 1)
        return min(allowed, key=lambda job: running[job.caller.name], default=None)

    def _is_abandoned(self, job: _Job) -> bool:
        with self._lock:
            job.cancelled = job.cancelled or time.monotonic() > job.abandoned_after
            return job.cancelled

    def _execute(self, job: _Job) -> None:
        try:
            job.future.set_result(self._readers.run(job.caller, job.request, partial(self._is_abandoned, job)))
        except Cancelled as error:
            _log.info("Cancelled %s for %s, whose client has left.", type(job.request).__name__, job.caller.name)
            job.future.set_exception(error)
        except Exception as error:
            job.future.set_exception(error)
        finally:
            with self._lock:
                self._running.remove(job)
                self._schedule()
