"""Calls onnx's C++ code in a child process, since a malformed node can make it crash, hang or fill the memory."""

import atexit
import marshal
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from onnx import IR_VERSION, NodeProto, defs, onnx_cpp2py_export

from registry.records.text import storable

CALL_SECONDS = 10
GRAPH_SECONDS = 40  # well below the time for which a server lets a reader go without progress
_CACHED_BYTES = 4096
_MAX_CACHED = 5000


class Answer(NamedTuple):
    value: Any
    """None if the call raised or did not end."""
    error_class: str = ""
    error: str = ""


class _Child:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.answers: dict[bytes, Answer] = {}
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    def start(self) -> "subprocess.Popen[bytes]":
        with self.lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                script = Path(__file__).with_name("native_child.py")
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", script, str(onnx_cpp2py_export.__file__), str(CALL_SECONDS)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            return self._process

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError), process:  # closes the pipes and waits
                pass

    def ask(self, request: bytes) -> Answer | None:
        """Returns None if the process ended instead of answering. The caller holds the lock."""
        process, answer = self.start(), None
        assert process.stdin
        assert process.stdout
        try:
            with suppress(OSError, EOFError):
                process.stdin.writelines((len(request).to_bytes(8, "little"), request))
                process.stdin.flush()
                size = int.from_bytes(process.stdout.read(8), "little")
                answer = Answer(*marshal.loads(process.stdout.read(size)))
        finally:
            if answer is None:  # also after an interrupt, or the next call would read this one's answer
                self.stop()
        if answer and len(request) + size < _CACHED_BYTES:
            if len(self.answers) > _MAX_CACHED:
                self.answers.clear()
            self.answers[request] = answer
        return answer


@cache
def _child(pid: int) -> _Child:
    """Keyed by process, since a forked copy must not share the pipes."""
    return _Child()


def start() -> None:
    """Starts the child ahead of its first call, so that it loads while this process does other work."""
    with suppress(OSError):  # the first call reports it
        _child(os.getpid()).start()


class Native:
    """The calls for one graph. After one that does not end, or once their time is used up, the rest are skipped."""

    def __init__(self) -> None:
        self.gave_up = ""
        """Why calls are being skipped."""
        self._deadline = time.monotonic() + GRAPH_SECONDS

    def is_late(self) -> bool:
        if late := time.monotonic() > self._deadline:
            self.gave_up = self.gave_up or f"it took more than {GRAPH_SECONDS} s"
        return late

    def call(self, schema: defs.OpSchema, method: str, *arguments: Any) -> Answer:
        if self.gave_up or self.is_late():
            return Answer(None)
        # Version 2 of the format has no back references, so equal requests have equal bytes.
        request = marshal.dumps(((schema.name, schema.since_version, schema.domain), method, arguments), 2)
        child = _child(os.getpid())
        try:
            with child.lock:
                answer = child.answers.get(request) or child.ask(request)
        except OSError as error:  # such as after a service has dropped its privileges; the model is still stored
            self.gave_up = f"its process could not start ({error.strerror})"
            return Answer(None)
        if answer is None:
            self.gave_up = f"onnx's inference crashed or ran out of time or memory on a {storable(schema.name)} node"
        return answer or Answer(None)

    def infer(
        self,
        schema: defs.OpSchema,
        node: NodeProto,
        types: dict[str, bytes],
        values: dict[str, bytes],
        opsets: dict[str, int],
    ) -> Answer:
        """Does what `onnx.shape_inference.infer_node_outputs` does, with serialised types and tensors."""
        return self.call(schema, "_infer_node_outputs", node.SerializeToString(), types, values, {}, opsets, IR_VERSION)
