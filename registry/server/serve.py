"""Runs the app on uvicorn, in spawned workers that share one socket."""

import dataclasses
import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from uvicorn.config import STARTUP_FAILURE, Config
from uvicorn.supervisors import Multiprocess

from registry.protocol.requests import ListTokens
from registry.records.claimed_folder import claimed, remove_unclaimed
from registry.records.config import Location
from registry.records.errors import Conflict, RegistryError, Unavailable
from registry.records.process import tune_process
from registry.server.connections import HttpProtocol
from registry.server.state import Options
from registry.server.wsgi_bridge import Bridge
from registry.service.backend import LocalBackend

_log = logging.getLogger("registry.server")
_SCRATCH = "onnx-registry-server-"
_OPEN_FILES = 10_240  # the most that macOS grants; its default is 256
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"timed": {"format": "%(asctime)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "timed"}},
    "loggers": {
        "registry": {"handlers": ["stderr"], "level": "INFO"},
        "uvicorn": {"handlers": ["stderr"], "level": "WARNING"},
    },
}


def prepare(location: Location) -> bool:
    """Opens the registry, so that bad settings fail here and not in a worker. Returns True if any token exists."""
    with closing(LocalBackend(location)) as backend:
        backend.context.check_current()
        return bool(backend.call(ListTokens()).tokens)


def run_server(options: Options, port: int, workers: int, idle_seconds: int, ready: Callable[[str], None]) -> None:
    """Calls `ready` with the server's URL once the port is bound. Returns after SIGINT or SIGTERM."""
    try:
        listener = socket.create_server(
            (options.host, port), family=socket.AF_INET6 if ":" in options.host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise Conflict(f"Cannot listen on {options.host}:{port}: {error.strerror}.", "port-taken") from None
    # A killed server leaves its folder. A running one has claimed its own before it makes anything in it.
    remove_unclaimed(used.parent for used in Path(tempfile.gettempdir()).glob(f"{_SCRATCH}????????/metrics"))
    with listener, tempfile.TemporaryDirectory(prefix=_SCRATCH) as scratch, claimed(Path(scratch)):
        metrics, cache = os.path.join(scratch, "metrics"), os.path.join(scratch, "chunks")
        for folder in (metrics, cache):
            os.mkdir(folder)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        if limit := min(options.cache_bytes, shutil.disk_usage(scratch).free // 4):
            options = dataclasses.replace(options, location=replace(options.location, chunk_cache=(cache, limit)))
        supervisor = _Supervisor(_config(options, workers, idle_seconds), [listener])  # from here on it handles signals
        _raise_open_file_limit()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
        ready(options.public_url or f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        supervisor.run()
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise Unavailable("A worker could not start. The log says why.")


def _config(options: Options, workers: int, idle_seconds: int) -> Config:
    return Config(
        partial(_start_worker, options),
        factory=True,
        interface="asgi3",
        workers=workers,
        loop="auto",  # uvloop, except on Windows
        http=HttpProtocol,
        ws="none",
        lifespan="on",
        log_config=_LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=idle_seconds,
        timeout_graceful_shutdown=30,
        timeout_worker_healthcheck=30,
    )


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        for process in self.processes:
            process.child_conn.close()  # or the health check of a worker that dies meanwhile waits out its timeout
        super().keep_subprocess_alive()

    def terminate_all(self) -> None:
        for listener in self.sockets:
            listener.close()  # or new clients would queue unanswered while the last requests finish
        super().terminate_all()


def _raise_open_file_limit() -> None:
    """Each connection is an open file, and so is its buffer."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def _start_worker(options: Options) -> Bridge:
    tune_process()
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        from registry.server.app import create_app  # the supervisor has no use for it

        app = create_app(options)
    except Exception as error:
        _log.error("%s", error, exc_info=not isinstance(error, RegistryError))
        # The supervisor starts it again after any other status, and may kill it during an orderly exit.
        os._exit(STARTUP_FAILURE)
    app.extensions["registry"].readers.warm()
    app.extensions["registry"].webhooks.start()
    return Bridge(app, app.extensions["registry"].close)


def _stop_with_parent() -> None:
    """A worker that outlived a killed supervisor would keep the port."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    signal.raise_signal(signal.SIGTERM)
