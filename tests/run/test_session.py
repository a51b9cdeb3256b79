import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from registry.records.run import RunSettings
from registry.run.session import Session, SessionError
from tests.run.models import codes, endless, vector
from tests.support.models import save


def test_a_hang_fails_its_own_run(run):
    Path("pyproject.toml").write_text("[tool.onnx-registry]\nrun-timeout = 1\n")
    before = psutil.Process().children()
    result = run(endless())
    assert (result.verdict, codes(result)) == ("fails", ["timed-out"])
    assert psutil.Process().children() == before


def test_too_much_memory_is_unknown(run, monkeypatch):
    class SmallMachine(Session):
        def run(self, feed, names=None):
            self._memory_limit = 1e6
            return super().run(feed, names)

    monkeypatch.setattr("registry.run.runnable.Session", SmallMachine)
    result = run(endless())
    assert (result.verdict, codes(result)) == ("unknown", ["out-of-memory"])


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_crash_is_an_error_of_the_session(tmp_path):
    with closing(Session(save(vector("y = Neg(x)"), tmp_path / "model.onnx"), RunSettings())) as session:
        session.wait_until_loaded()
        session._process.send_signal(signal.SIGSEGV)
        with pytest.raises(SessionError, match=r"onnxruntime crashed \(Segmentation fault"):
            session.run({"x": np.zeros((1, 4), "f4")})


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_no_child_outlives_the_command(tmp_path, name):
    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    # A test run in the background inherits an ignored SIGINT.
    script = "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    script += "runpy.run_module('registry', run_name='__main__')"
    command = [sys.executable, "-c", script, "run", save(endless(), tmp_path / "model.onnx")]
    with psutil.Popen(command, stderr=subprocess.PIPE, cwd=Path(__file__).parents[2]) as parent:
        try:
            wait_for(lambda: any(child.cpu_times().user > 1 for child in parent.children()))
            (child,) = parent.children()
        finally:
            parent.send_signal(getattr(signal, name))
        assert b"Traceback" not in parent.communicate()[1]
    wait_for(has_ended)


def test_neither_model_is_timed_while_the_other_loads(diff, monkeypatch):
    calls, send, wait = [], Session._send, Session.wait_until_loaded
    monkeypatch.setattr(Session, "_send", lambda self, name, *rest: calls.append(name) or send(self, name, *rest))
    monkeypatch.setattr(Session, "wait_until_loaded", lambda self: calls.append(self) or wait(self))
    diff(vector("y = Neg(x)"), vector("y = Neg(x)"))
    assert len({call for call in calls[: calls.index("time")] if isinstance(call, Session)}) == 2


@pytest.mark.parametrize(("provider", "seen"), [("cpu", "1"), ("cuda", "1 preloaded")])
def test_onnxruntime_starts_without_telemetry_and_with_nvidias_libraries(provider, seen, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text(
        "import os\n"
        "seen = [os.environ.get('ORT_DISABLE_TELEMETRY', 'on')]\n"
        "__version__, get_available_providers = '1', lambda: ['CPUExecutionProvider', 'CUDAExecutionProvider']\n"
        "def preload_dlls(): seen.append('preloaded')\n"
        "def set_seed(_): raise RuntimeError(' '.join(seen))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    session = Session(tmp_path / "model.onnx", RunSettings(provider=provider))
    with closing(session), pytest.raises(SessionError, match=f"^{seen}$"):
        session.wait_until_loaded()
