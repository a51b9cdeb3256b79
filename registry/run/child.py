"""The process that holds an onnxruntime session. session.py starts it as a script, and it imports nothing of ours.

It reads pickled commands from stdin, and answers each with (value, error text) on what was stdout.
"""

import os
import pickle
import signal
import sys
import threading
import time
from queue import SimpleQueue
from typing import Any

_CPU = "CPUExecutionProvider"
_NVIDIA = ("CUDAExecutionProvider", "TensorrtExecutionProvider")


class _Worker:
    def describe(self) -> tuple[str, list[str]]:
        import onnxruntime

        return onnxruntime.__version__, onnxruntime.get_available_providers()

    def load(self, path: str, provider: str, content: bytes | None, extra: bytes) -> tuple[float, list[str]]:
        """`content` stands in for the file. `extra` is protobuf to merge into it, which adds outputs."""
        import onnxruntime

        if provider in _NVIDIA:  # otherwise it misses the NVIDIA libraries that pip has installed
            onnxruntime.preload_dlls()
        onnxruntime.set_seed(0)
        onnxruntime.set_default_logger_severity(4)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        if extra:  # an optimiser would fuse the nodes that are being looked at
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.add_session_config_entry("session.disable_prepacking", "1")
            if content is None:
                with open(path, "rb") as file:
                    content = file.read()
            content += extra
        if content is not None:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", os.path.dirname(path)
            )
        started = time.perf_counter()
        self._session = onnxruntime.InferenceSession(content or path, options, providers=list({provider: 0, _CPU: 0}))
        self._session.disable_fallback()
        return time.perf_counter() - started, self._session.get_providers()

    def run(self, feed: dict[str, Any], names: list[str] | None) -> tuple[dict[str, Any], float]:
        names = names or [output.name for output in self._session.get_outputs()]
        started = time.perf_counter()
        values = self._session.run(names, feed)
        return dict(zip(names, values, strict=True)), time.perf_counter() - started

    def time(self, feed: dict[str, Any], count: int) -> list[float]:
        return [self.run(feed, None)[1] for _ in range(count)]


def _read_commands(commands: SimpleQueue[Any]) -> None:
    try:
        while True:
            commands.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)  # the parent has gone, and a model that never ends must not outlive it


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # native code prints to stdout
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its official builds report to Microsoft
    import onnxruntime  # noqa: F401  on Windows, loading a library blocks while another thread reads stdin

    commands, worker = SimpleQueue[Any](), _Worker()
    threading.Thread(target=_read_commands, args=(commands,), daemon=True).start()
    while True:
        name, arguments = commands.get()
        answer: tuple[Any, str | None]
        try:
            answer = getattr(worker, name)(*arguments), None
        except Exception as error:  # onnxruntime's errors have no common class
            answer = None, f"{type(error).__name__}: {error}"
        pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


if __name__ == "__main__":
    main()
