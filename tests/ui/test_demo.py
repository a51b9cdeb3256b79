import os
import re
import select
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import urllib3
from ai_edge_litert.interpreter import Interpreter
from onnxruntime import InferenceSession

EXAMPLES = Path(__file__).parents[2] / "examples"
# Only its first command: the whole tour is run with the packaging tests.
SHORT = "import demo, pathlib, sys; demo.TOUR = demo.TOUR.split('\\n')[1]; demo.main(pathlib.Path(sys.argv[1]))"


def test_demo_outside_a_terminal_prints_the_command_and_exits(tmp_path):
    done = subprocess.run([sys.executable, "-c", SHORT, tmp_path], cwd=EXAMPLES, capture_output=True, timeout=120)
    assert done.returncode == 0 and b" serve --port 0 --registry " in done.stdout
    assert b"Serving" not in done.stdout + done.stderr


def test_variants_of_the_demos_bundle_agree(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import_module("models").write_all(tmp_path)
    import_module("variants").write_variants(tmp_path)
    features = np.random.default_rng(0).random((1, 490), np.float32)
    exact, quantised = (
        InferenceSession(tmp_path / "keywords" / name).run(None, {"features": features})[0]
        for name in ("model.onnx", "model_int8.onnx")
    )
    lite = Interpreter(str(tmp_path / "keywords/model.tflite"))
    lite.allocate_tensors()
    lite.set_tensor(lite.get_input_details()[0]["index"], features)
    lite.invoke()
    np.testing.assert_allclose(lite.get_tensor(lite.get_output_details()[0]["index"]), exact, atol=1e-5)
    np.testing.assert_allclose(quantised, exact, atol=0.05)


def test_demo_in_a_terminal_serves_its_models_until_interrupted(tmp_path):
    ours, theirs = pytest.importorskip("pty").openpty()
    (temporary := tmp_path / "temporary").mkdir()
    demo = subprocess.Popen(
        [sys.executable, "-c", SHORT, tmp_path],
        cwd=EXAMPLES,
        env=os.environ | {"TMPDIR": str(temporary)},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )
    os.close(theirs)
    try:
        printed = b""
        while not (link := re.search(rb"(http://127.0.0.1:\d+)/login#([\w-]+)[^\w-]", printed)):
            assert select.select([ours], [], [], 120)[0], printed
            printed += os.read(ours, 4096)
        url, secret, http = link[1].decode(), link[2].decode(), urllib3.PoolManager()
        answer = http.request(
            "POST", f"{url}/login", fields={"link": secret}, headers={"Origin": url}, redirect=False, timeout=60
        )
        cookie = {"Cookie": answer.headers["Set-Cookie"].split(";")[0]}
        assert b"vision/classifier" in http.request("GET", url, headers=cookie, timeout=60).data
        http.clear()
        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(60) == 0
        assert list(temporary.glob("registry-*")) == []  # the server was left to clear up
    finally:
        with suppress(ProcessLookupError):
            os.killpg(demo.pid, signal.SIGKILL)
        demo.wait()
        os.close(ours)
