"""Drives the system's Firefox through geckodriver. Playwright needs a build of its own."""

import shutil
import subprocess
from contextlib import contextmanager

import urllib3

from tests.support.needs import unavailable
from tests.support.serving import eventually

_OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}


def _call(method, url, body=None):
    answer = urllib3.request(method, url, json=body, timeout=90, retries=False)
    assert answer.status == 200, answer.data
    return answer.json()["value"]


class Firefox:
    """The few WebDriver commands that the tests need. A selector is CSS, and waits for its element."""

    def __init__(self, session):
        self._session = session

    def _post(self, path, **body):
        return _call("POST", f"{self._session}/{path}", body)

    def _element(self, selector):
        (key,) = self._post("element", using="css selector", value=selector).values()
        return f"element/{key}"

    def goto(self, url):
        self._post("url", url=url)

    def click(self, selector):
        self._post(f"{self._element(selector)}/click")

    def type(self, selector, text):
        self._post(f"{self._element(selector)}/value", text=text)

    def text(self, selector):
        return _call("GET", f"{self._session}/{self._element(selector)}/text")

    def evaluate(self, expression):
        return self._post("execute/sync", script=f"return {expression}", args=[])

    def enter_frame(self):
        self._post("frame", id=0)


@contextmanager
def running_firefox(folder):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not (program and shutil.which("geckodriver")):
        unavailable("Firefox or geckodriver is not installed, so no page was opened in Firefox")
    options = {"binary": program, "args": ["-headless"], "prefs": _OFFLINE}
    capabilities = {"alwaysMatch": {"moz:firefoxOptions": options, "timeouts": {"implicit": 20_000}}}
    command = ["geckodriver", "--port", "0", "--websocket-port", "0", "--profile-root", folder]
    log = folder / "geckodriver.log"
    with open(log, "w") as output, subprocess.Popen(command, stdout=output, stderr=output) as driver:
        try:
            eventually(lambda: "Listening on" in log.read_text() and log.read_text().endswith("\n"))
            url = f"http://{log.read_text().split()[-1]}/session"
            session = f"{url}/{_call('POST', url, {'capabilities': capabilities})['sessionId']}"
            try:
                yield Firefox(session)
            finally:
                _call("DELETE", session)
        finally:
            driver.terminate()
