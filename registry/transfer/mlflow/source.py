"""Reads an MLflow registry.

MLflow's client takes its settings from the environment and from globals, and logs URIs with their passwords. So it runs
in a child process, which leaves the caller's own use of MLflow as it was.
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from registry.records.errors import BadInput, RegistryError, Unavailable
from registry.records.paths import checked_path
from registry.records.text import clipped
from registry.transfer.mlflow.address import Address
from registry.transfer.mlflow.messages import receive, send
from registry.transfer.mlflow.records import SourceFiles, SourceModel, SourceRun, SourceVersion

_SETTINGS = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1", "MLFLOW_ALLOW_FILE_STORE": "true"}
# With MLflow's own defaults, a mistyped port takes four minutes to fail.
_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1"}


class Source:
    """Several threads may ask at once."""

    def __init__(self, address: Address, child: "subprocess.Popen[bytes]") -> None:
        self.address = address
        self._child = child
        self._numbers = count()
        self._waiting: dict[int, Future[list[Any] | None]] = {}
        self._ended = False
        self._lock = threading.Lock()
        self._receiver = threading.Thread(target=self._receive_answers, daemon=True)
        self._receiver.start()

    def close(self) -> None:
        self._child.kill()
        self._receiver.join()
        assert self._child.stdin
        with suppress(BrokenPipeError):  # a request may be left in the buffer
            self._child.stdin.close()

    def listing(self) -> tuple[list[SourceModel], list[SourceVersion]]:
        try:
            self._ask("connect", self.address.kind, self.address.uri)
            models, versions = self._ask("models"), self._ask("versions")
        except RegistryError as error:
            raise Unavailable(f"Cannot read MLflow at {self.address.shown}. {error}", "mlflow") from None
        return msgspec.convert(models, list[SourceModel]), msgspec.convert(versions, list[SourceVersion])

    def run(self, version: SourceVersion) -> SourceRun:
        return msgspec.convert(self._ask("run", version), SourceRun)

    def files(self, version: SourceVersion) -> SourceFiles:
        return msgspec.convert(self._ask("files", version), SourceFiles)

    def download(self, files: SourceFiles, path: str, folder: Path) -> Path:
        self._ask("download", files.location, checked_path(path), str(folder))
        return folder / path

    def _ask(self, method: str, *arguments: object) -> Any:
        assert self._child.stdin
        future = Future[list[Any] | None]()
        with self._lock, suppress(BrokenPipeError):
            if self._ended:
                future.set_result(None)
            else:
                self._waiting[number := next(self._numbers)] = future
                send(self._child.stdin, [number, method, arguments])
        if not (answer := future.result()):
            raise Unavailable(f"MLflow's client ended with status {self._child.wait()}.", "mlflow")
        error, result = answer
        if error:
            raise RegistryError(clipped(self.address.scrub(error), 500), "mlflow")
        return result

    def _receive_answers(self) -> None:
        assert self._child.stdout
        try:
            while message := receive(self._child.stdout):
                self._waiting.pop(message[0]).set_result(message[1:])
        finally:
            with self._lock:
                self._ended = True
                for future in self._waiting.values():
                    future.set_result(None)


@contextmanager
def open_source(address: Address) -> Iterator[Source]:
    if not find_spec("mlflow"):
        raise BadInput("The import needs an extra: install onnx-registry[mlflow].", "missing-extra")
    with tempfile.TemporaryDirectory(prefix="registry-mlflow-") as scratch:
        environment = {**_DEFAULTS, **os.environ, **_SETTINGS, "TMPDIR": scratch}
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        if address.kind == "server" and address.user:
            environment |= {"MLFLOW_TRACKING_USERNAME": address.user, "MLFLOW_TRACKING_PASSWORD": address.password}
        command = [sys.executable, "-P", "-m", "registry.transfer.mlflow.child"]
        pipe = subprocess.PIPE
        with (
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment) as child,
            closing(Source(address, child)) as source,
        ):
            yield source
