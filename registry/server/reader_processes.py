"""Runs the requests that read models in other processes, so that a crash or a hang in native code fails only one."""

import gc
import multiprocessing
import signal
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from registry.protocol import requests
from registry.protocol.requests import Answer, Request
from registry.records.config import Location
from registry.records.errors import BadModel, RegistryError, Unavailable, as_registry_error
from registry.records.process import tune_process
from registry.records.tokens import Caller
from registry.server.watchdog import Watchdog
from registry.service import backend
from registry.service.context import open_context

_START_SECONDS = 60  # until the first heartbeat, a process may still be starting
_HEARTBEAT = "heartbeat"
_BEFORE_TRANSACTION = "before-transaction"

# These may be killed when nobody waits for them: until they begin a logged change, they write only in single
# transactions and to chunks that no version uses. Any other job, such as gc or recover, runs to its end.
_CANCELLABLE = (
    requests.CheckVersion,
    requests.Compare,
    requests.GetSkeleton,
    requests.ListFiles,
    requests.Commit,
    requests.PushFile,
    requests.ImportHistory,
    requests.Reindex,
    requests.Verify,
)


class Cancelled(Exception):
    """The job's client has left."""


class ReaderPool:
    """A pool of reader processes, which grows to the largest number of jobs that it has run at once."""

    def __init__(self, location: Location, stall_seconds: float) -> None:
        self._location = location
        self._stall_seconds = stall_seconds
        self._all = [_Process(location, stall_seconds)]
        self._idle = list(self._all)
        self._lock = threading.Lock()

    def warm(self) -> None:
        self._all[0].start()

    def run(self, caller: Caller, request: Request[Answer], abandoned: Callable[[], bool]) -> Answer:
        with self._lock:
            if self._idle:
                process = self._idle.pop()  # the most recently used process has warm caches
            else:
                self._all.append(process := _Process(self._location, self._stall_seconds))
        try:
            answer: Answer = process.call(caller, request, abandoned)
            return answer
        finally:
            with self._lock:
                self._idle.append(process)

    def close(self) -> None:
        for process in self._all:
            process.stop()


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

    def call(self, caller: Caller, request: Request[Any], abandoned: Callable[[], bool]) -> Any:
        child, pipe = self.start()
        # Sending on a pipe and receiving the rest of a message have no timeout. Killing the child ends either wait.
        timeout, cancellable = max(_START_SECONDS, self._stall_seconds), isinstance(request, _CANCELLABLE)
        watchdog = Watchdog(timeout, child.kill, lambda: abandoned() and cancellable)
        try:
            with watchdog:
                pipe.send((caller, request))
                while (message := pipe.recv()) in (_HEARTBEAT, _BEFORE_TRANSACTION):
                    watchdog.reset(self._stall_seconds)
                    if message == _BEFORE_TRANSACTION:
                        # A kill must not come between a change's transaction and its journal entry. The flag is
                        # cleared first, so a watchdog that has decided to kill is always noticed here.
                        was_cancellable, cancellable = cancellable, False
                        if was_cancellable and abandoned():
                            self.stop()
                            raise Cancelled
                        pipe.send(None)
        except (EOFError, OSError):
            exit_code = self.stop()
            if watchdog.expired and abandoned():
                raise Cancelled from None
            if watchdog.expired:
                raise BadModel(
                    f"Reading the model made no progress for {watchdog.timeout:g} s, and was stopped.", "reader-hung"
                ) from None
            # A service manager may send SIGTERM to all of the server's processes. The model is not at fault.
            if exit_code in (None, -signal.SIGTERM):
                raise Unavailable("The server is shutting down.") from None
            raise BadModel("The process that read the model crashed. Nothing was recorded.", "reader-crashed") from None
        if watchdog.expired:  # it fired just as the child answered
            self.stop()
        answer, error = message
        if error:
            raise error
        return answer

    def stop(self) -> int | None:
        """Kills the process. Returns its exit code, or None if it had been stopped already."""
        running, self._running = self._running, None
        if not running:
            return None
        running[0].kill()
        running[0].join()
        return running[0].exitcode or 0


def _serve(pipe: Connection, location: Location) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server decides when it ends
    tune_process()
    import_module("registry.service.verify_upload")
    gc.freeze()  # imported objects live for ever, so the collection after each request can skip them
    send_lock, context = threading.Lock(), None

    def send(message: object) -> None:
        with send_lock:
            pipe.send(message)

    def announce_transaction() -> None:
        send(_BEFORE_TRANSACTION)
        pipe.recv()

    while True:
        try:
            caller, request = pipe.recv()
        except EOFError:
            return
        try:
            context = context or replace(
                open_context(location, caller),
                heartbeat=lambda: send(_HEARTBEAT),
                before_transaction=announce_transaction,
            )
            send(_HEARTBEAT)
            send((backend.run(replace(context, caller=caller), request), None))
        except RegistryError as error:
            send((None, error))
        except OSError as error:
            send((None, Unavailable(as_registry_error(error).message)))
        except Exception:
            send((None, RuntimeError(traceback.format_exc())))
        gc.collect()  # a graph's nodes refer to each other, and hold its files' chunks
