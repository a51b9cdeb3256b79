"""An onnxruntime session in a child process, with limits on time and memory, so that a crash is only a verdict."""

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import psutil

from registry.records.errors import BadInput, RegistryError
from registry.records.run import RunSettings
from registry.records.text import storable
from registry.records.units import size_text

Feed = dict[str, Any]
"""Values by input name."""

_MEMORY_SHARE = 0.9  # of what is available when the process starts
_POLL_SECONDS = 0.01
_START_SECONDS = 60  # for Python and onnxruntime themselves
_OUT_OF_MEMORY = re.compile("bad_alloc|bad allocation|Failed to allocate memory|MemoryError|out of memory")
# These parts of onnxruntime's errors say nothing to a user.
_NOISE = re.compile(
    r"^\w+: "  # the exception's class
    r"|\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|Exception during initialization: "
    r"|Non-zero status code returned while running |Name:'' |Status Message: "
    r"|\S+\.(cc|h|cpp):\d+ ([^(]*::[^(]*\(.*?\)( const)?(::<lambda.*?>)?( \[with .*?\])? |\w+ )"  # a source line
)


class SessionError(Exception):
    """`raised` leaves the session usable. After the other kinds its process is gone."""

    def __init__(self, kind: Literal["raised", "crashed", "timed-out", "out-of-memory"], text: str) -> None:
        self.kind = kind
        self.text = text
        """As onnxruntime put it."""
        super().__init__(storable(" ".join(_NOISE.sub("", text).split()), 600).removesuffix("."))


def has_runtime() -> bool:
    return find_spec("onnxruntime") is not None


def require_runtime(advice: str = "") -> None:
    if not has_runtime():
        raise BadInput(
            f"Running a model needs onnxruntime. Install onnx-registry[run], or any build of onnxruntime{advice}.",
            "missing-extra",
        )


class Session:
    """Starts to load at once. `wait_until_loaded` gives the result, so the caller can do other work meanwhile."""

    def __init__(self, path: Path, settings: RunSettings, content: bytes | None = None, extra: bytes = b"") -> None:
        require_runtime()
        self.provider = _provider_name(settings.provider)
        self.runtime = "onnxruntime"
        self.peak_bytes = 0
        self._timeout = settings.run_timeout
        self._deadline: float | None = None
        self._failure: SessionError | None = None
        self._load_result: float | SessionError | None = None
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
        )
        self._memory_limit = _MEMORY_SHARE * psutil.virtual_memory().available
        self._usage = psutil.Process(self._process.pid)
        threading.Thread(target=self._watch, daemon=True).start()
        self._send("describe")
        self._send("load", os.path.abspath(path), self.provider, content, extra)

    def wait_until_loaded(self) -> float:
        """Returns the seconds that the load took. Raises BadInput if the provider is not there."""
        if self._load_result is None:
            try:
                self._load_result = self._receive_load()
            except SessionError as error:
                self._load_result = error
        if isinstance(self._load_result, SessionError):
            raise self._load_result
        return self._load_result

    def _receive_load(self) -> float:
        try:
            version, available = self._receive(max(self._timeout, _START_SECONDS))
        except SessionError as error:
            raise RegistryError(f"onnxruntime cannot be started: {error}.", "runtime-broken") from None
        self.runtime = f"onnxruntime {version}"
        if self.provider not in available:
            raise BadInput(f"{self.runtime} here has no {self.provider}. It has {', '.join(available)}.", "no-provider")
        seconds, used = self._receive(self._timeout)
        if self.provider not in used:  # onnxruntime falls back to the CPU in silence
            raise BadInput(f"{self.runtime} could not start {self.provider} on this machine.", "no-provider")
        return float(seconds)

    def run(self, feed: Feed, names: list[str] | None = None) -> tuple[dict[str, Any], float]:
        """Returns the outputs by name, and the seconds that the inference took."""
        self._send("run", feed, names)
        outputs, seconds = self._receive(self._timeout)
        return outputs, seconds

    def time(self, feed: Feed, count: int) -> list[float]:
        self._send("time", feed, count)
        return list(self._receive(self._timeout * count))

    def close(self) -> None:
        self._kill()
        with suppress(OSError, ValueError), self._process:  # which closes the pipes and waits
            pass
        self._stderr.close()

    def _send(self, name: str, *arguments: object) -> None:
        assert self._process.stdin
        with suppress(OSError):  # the process has ended, and `_receive` says why
            pickle.dump((name, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()

    def _receive(self, timeout: float) -> Any:
        assert self._process.stdout
        self._deadline = time.monotonic() + timeout
        try:
            value, error = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise self._failure or self._crash() from None
        finally:
            self._deadline = None
        self._measure()
        if error:
            raise SessionError("out-of-memory" if _OUT_OF_MEMORY.search(error) else "raised", error)
        return value

    def _crash(self) -> SessionError:
        code = self._process.wait()
        if code == -9:  # what the system sends a process that is past a container's memory limit
            return SessionError("out-of-memory", "the system killed it, most likely for its memory")
        self._stderr.seek(0)
        last_lines = self._stderr.read().decode(errors="replace").strip().splitlines()[-1:]
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return SessionError("crashed", "; ".join([f"onnxruntime crashed ({how})", *last_lines]))

    def _watch(self) -> None:
        while self._process.poll() is None:
            if self._measure() > self._memory_limit:
                self._failure = SessionError("out-of-memory", f"it took over {size_text(self._memory_limit)}")
            elif (deadline := self._deadline) and time.monotonic() > deadline:
                self._failure = SessionError("timed-out", f"it was stopped after {self._timeout:g} s (run-timeout)")
            if self._failure:
                self._kill()
            time.sleep(_POLL_SECONDS)

    def _measure(self) -> int:
        with suppress(psutil.Error):
            self.peak_bytes = max(self.peak_bytes, sum(process.memory_info().rss for process in self._processes()))
        return self.peak_bytes

    def _processes(self) -> list[psutil.Process]:
        # A virtual environment's python.exe is a launcher, whose child does the work.
        return [self._usage, *self._usage.children()] if sys.platform == "win32" else [self._usage]

    def _kill(self) -> None:
        with suppress(psutil.Error):
            for process in self._processes():
                process.kill()


def _provider_name(name: str | None) -> str:
    """`cuda` stands for CUDAExecutionProvider."""
    short = (name or "CPU").removesuffix("ExecutionProvider")
    known = ("CPU", "CUDA", "Tensorrt", "CoreML", "Dml", "OpenVINO", "ROCM", "MIGraphX", "QNN", "WebGpu", "Xnnpack")
    return next((word for word in known if word.lower() == short.lower()), short) + "ExecutionProvider"
