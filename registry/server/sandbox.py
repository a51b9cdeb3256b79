"""Runs the requests that read models in other processes, so that a crash or a hang in native code costs only one."""

import gc
import multiprocessing
import signal
import threading
import time
import traceback
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection
from queue import LifoQueue
from typing import Any

import msgspec

from registry.records.errors import BadModel, RegistryError, Unavailable, as_registry_error
from registry.records.process import tune_process
from registry.records.requests import Answer, Request
from registry.records.settings import Location
from registry.records.tokens import Caller
from registry.server.watchdog import Watchdog
from registry.service import local
from registry.service.site import open_site

_PROCESSES = 4
_UNCOLLECTED_SECONDS = 120
_START_SECONDS = 60  # until the first pulse, a process may still be starting
_PULSE = "pulse"


class StillWorking(Exception):
    """The wait is over, and the work is not."""


class Sandbox:
    def __init__(self, location: Location, stall_seconds: float) -> None:
        self._all = [_Process(location, stall_seconds) for _ in range(_PROCESSES)]
        self._idle: LifoQueue[_Process] = LifoQueue()  # the last used is warm, and the others start only under load
        for process in self._all:
            self._idle.put(process)
        self._threads = ThreadPoolExecutor(_PROCESSES)
        self._jobs: dict[bytes, tuple[Future[Any], float]] = {}
        self._lock = threading.Lock()

    def warm(self) -> None:
        self._all[-1].start()

    def run(self, caller: Caller, request: Request[Answer], wait: float | None) -> Answer:
        key = msgspec.json.encode([caller, type(request).__name__, request])
        with self._lock:
            stale = time.monotonic() - _UNCOLLECTED_SECONDS
            self._jobs = {key: job for key, job in self._jobs.items() if not job[0].done() or job[1] > stale}
            # Only a job that someone was told to come back for is shared; any other answer could be out of date.
            waiting = self._jobs.pop(key, None)
        job = waiting[0] if waiting else self._threads.submit(self._run, caller, request)
        try:
            answer: Answer = job.result(wait)
        except CancelledError:
            raise Unavailable("The server is shutting down.") from None
        except TimeoutError:
            with self._lock:
                self._jobs[key] = job, time.monotonic()
            raise StillWorking from None
        return answer

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._all:
            process.stop()

    def _run(self, caller: Caller, request: Request[Any]) -> Any:
        process = self._idle.get()
        try:
            return process.call(caller, request)
        finally:
            self._idle.put(process)


class _Process:
    def __init__(self, location: Location, stall_seconds: float) -> None:
        self._location = location
        self._stall_seconds = stall_seconds
        self._running: tuple[Any, Any] | None = None

    def start(self) -> tuple[Any, Any]:
        if not (self._running and self._running[0].is_alive()):
            context = multiprocessing.get_context("spawn")  # a fork would copy other threads' locks
            ours, theirs = context.Pipe()
            child = context.Process(target=_serve, args=(theirs, self._location), daemon=True)
            child.start()
            theirs.close()
            self._running = child, ours
        return self._running

    def call(self, caller: Caller, request: Request[Any]) -> Any:
        child, pipe = self.start()
        # A pipe has no timeout, to send or within a message. Killing the child is what ends either wait.
        watchdog = Watchdog(max(_START_SECONDS, self._stall_seconds), child.kill)
        try:
            with watchdog:
                pipe.send((caller, request))
                while (message := pipe.recv()) == _PULSE:
                    watchdog.allow(self._stall_seconds)
        except (EOFError, OSError):
            code = self.stop()
            if watchdog.expired:
                raise BadModel(
                    f"Reading the model made no progress for {watchdog.allowed:g} s, and was stopped.", "reader-hung"
                ) from None
            # A service manager may send SIGTERM to all of the server's processes. That is not the model's doing.
            if code in (None, -signal.SIGTERM):
                raise Unavailable("The server is shutting down.") from None
            raise BadModel("The process that read the model crashed. Nothing was recorded.", "reader-crashed") from None
        if watchdog.expired:  # just as it answered
            self.stop()
        answer, error = message
        if error:
            raise error
        return answer

    def stop(self) -> int | None:
        """Its exit code, or None if it had been stopped already."""
        running, self._running = self._running, None
        if not running:
            return None
        running[0].kill()
        running[0].join()
        return running[0].exitcode or 0


def _serve(pipe: Connection, location: Location) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server decides when it ends
    tune_process()
    import_module("registry.service.examining")
    gc.freeze()  # what was imported stays, and need not be looked at after each request
    sending, site = threading.Lock(), None

    def send(message: object) -> None:
        with sending:
            pipe.send(message)

    while True:
        try:
            caller, request = pipe.recv()
        except EOFError:
            return
        try:
            site = site or open_site(location, caller)
            send(_PULSE)
            send((local.run(replace(site, caller=caller, pulse=lambda: send(_PULSE)), request), None))
        except RegistryError as error:
            send((None, error))
        except OSError as error:
            send((None, Unavailable(as_registry_error(error).message)))
        except Exception:
            send((None, RuntimeError(traceback.format_exc())))
        gc.collect()  # a graph's nodes refer to each other, and hold its files' chunks
