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

# By the role that a request needs, so diffs, pushes and upkeep never wait for each other. No token gets a whole lane.
_SLOTS: dict[TokenRole, int] = {"read": 3, "write": 4, "admin": 3}
_QUEUED = 256
_QUEUED_PER_TOKEN = 64
_RETURN_SECONDS = 30  # how long a job goes on for a client that was told to ask again
_UNCOLLECTED_SECONDS = 120
_REMEMBERED_SECONDS = 600
_CHECK_SECONDS = 0.25


class StillWorking(Exception):
    """The wait is over, and the work is not."""


@dataclass(eq=False)
class _Job:
    caller: Caller
    request: Request[Any]
    lane: TokenRole
    return_seconds: float
    outcome: Future[Any] = field(default_factory=Future)
    wanted_until: float = math.inf
    cancelled: bool = False


class Jobs:
    def __init__(self, readers: ReaderPool) -> None:
        self._readers = readers
        self._queued: list[_Job] = []
        self._running: list[_Job] = []
        # Only a job that someone was told to come back for is shared; any other answer could be out of date.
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
        while not wait_for([job.outcome], min(_CHECK_SECONDS, max(0, deadline - time.monotonic()))).done:
            with self._lock:
                if client_left():  # this goes on waiting, since the job may be reading the request's temporary file
                    job.cancelled, deadline = True, math.inf
                    self._schedule()
                elif time.monotonic() >= deadline:
                    job.wanted_until = time.monotonic() + job.return_seconds
                    self._parked[key], self._parked_at[key] = job, time.monotonic()
                    raise StillWorking
        answer: Answer = job.outcome.result()
        return answer

    def close(self) -> None:
        with self._lock:
            while self._queued:
                self._queued.pop().outcome.set_exception(Unavailable("The server is shutting down."))
        self._readers.close()

    def _resume_or_submit(self, key: bytes, caller: Caller, request: Request[Any], lane: TokenRole) -> _Job:
        with self._lock:
            self._schedule()
            now = time.monotonic()
            # Behind a load balancer a client asks other servers in between. One that was slow to return gets longer,
            # or its job would be cancelled and started again for ever.
            return_seconds = _RETURN_SECONDS + 2 * (now - self._parked_at.pop(key, now))
            if job := self._parked.pop(key, None):
                job.wanted_until, job.return_seconds = math.inf, max(job.return_seconds, return_seconds)
                return job
            tokens = [job.caller.name for job in self._queued if job.lane == lane]
            if tokens.count(caller.name) >= _QUEUED_PER_TOKEN:
                raise Unavailable(f"The token {caller.name} has too many requests waiting. Try again shortly.", "busy")
            if len(tokens) >= _QUEUED:
                raise Unavailable("The server has too many requests waiting. Try again shortly.", "busy")
            self._queued.append(job := _Job(caller, request, lane, return_seconds))
            self._schedule()
            return job

    def _schedule(self) -> None:
        """Forgets what nobody wants, and starts what there is room for. The caller holds the lock."""
        now = time.monotonic()
        for job in [job for job in self._queued if self._is_abandoned(job)]:
            self._queued.remove(job)
            job.outcome.set_exception(Cancelled())
        self._parked_at = {
            key: since
            for key, since in self._parked_at.items()
            if now - since < _REMEMBERED_SECONDS or key in self._parked
        }
        self._parked = {
            key: job
            for key, job in self._parked.items()
            if not job.cancelled and not (job.outcome.done() and now > job.wanted_until + _UNCOLLECTED_SECONDS)
        }
        for lane in _SLOTS:
            while next_job := self._next(lane):
                self._queued.remove(next_job)
                self._running.append(next_job)
                threading.Thread(target=self._execute, args=(next_job,), daemon=True).start()

    def _next(self, lane: TokenRole) -> _Job | None:
        """The oldest job of the token that has the fewest running."""
        running = Counter(job.caller.name for job in self._running if job.lane == lane)
        if running.total() == _SLOTS[lane]:
            return None
        allowed = (job for job in self._queued if job.lane == lane and running[job.caller.name] < _SLOTS[lane] - 1)
        return min(allowed, key=lambda job: running[job.caller.name], default=None)

    def _is_abandoned(self, job: _Job) -> bool:
        with self._lock:
            job.cancelled = job.cancelled or time.monotonic() > job.wanted_until
            return job.cancelled

    def _execute(self, job: _Job) -> None:
        try:
            job.outcome.set_result(self._readers.run(job.caller, job.request, partial(self._is_abandoned, job)))
        except Cancelled as error:
            _log.info("Cancelled %s for %s, whose client has left.", type(job.request).__name__, job.caller.name)
            job.outcome.set_exception(error)
        except Exception as error:
            job.outcome.set_exception(error)
        finally:
            with self._lock:
                self._running.remove(job)
                self._schedule()
