import os
import re
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import urllib3

EXAMPLES = Path(__file__).parents[2] / "examples"
# Only its first command: the whole tour is run with the packaging tests.
SHORT = "import demo, pathlib, sys; demo.TOUR = demo.TOUR.split('\\n')[1]; demo.main(pathlib.Path(sys.argv[1]))"


def test_demo_outside_a_terminal_prints_the_command_and_exits(tmp_path):
    done = subprocess.run([sys.executable, "-c", SHORT, tmp_path], cwd=EXAMPLES, capture_output=True, timeout=120)
    assert done.returncode == 0 and b" serve --port 0 --registry " in done.stdout
    assert b"Serving" not in done.stdout + done.stderr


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
