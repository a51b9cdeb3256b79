"""Ways to look at the pages, with a browser and without."""

import html
import re

from tests.server.harness import bearer

OWN = {"Origin": "http://localhost"}


class Tab:
    def __init__(self, context, url):
        context.set_default_timeout(20_000)
        self.page, self.requested, self._errors = context.new_page(), [], []
        self.allowed = [f"{url}/", "data:", "blob:"]
        self.refusals = []
        """The statuses that the test provokes, in order. Chromium logs each as an error."""
        context.on("request", lambda request: self.requested.append(request.url))
        context.on("console", lambda message: message.type == "error" and self._errors.append(message.text))
        context.on("weberror", lambda error: self._errors.append(str(error.error)))
        self.page.on("dialog", self._answer)
        self.answers = []

    def _answer(self, dialog):
        if not self.answers:
            self._errors.append(f"unexpected dialog: {dialog.message}")
        (dialog.accept if self.answers and self.answers.pop(0) else dialog.dismiss)()

    def problems(self):
        errors = [re.sub(r"^Failed to load resource: .* status of (\d+) .*", r"\1", error) for error in self._errors]
        outside = [url for url in self.requested if not url.startswith(tuple(self.allowed))]
        return outside + ([] if errors == [*map(str, self.refusals)] else [{"logged": errors, "due": self.refusals}])


def visitor(server, token=None):
    client = server.app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = bearer(token or server.token)["Authorization"]
    return client


def signed_in(server, token):
    client = server.app.test_client()
    assert client.post("/login", data={"token": token}, headers=OWN).status_code == 303
    return client


def read(client, address):
    response = client.get(address)
    assert response.status_code == 200, (address, response.text[-600:])
    return response.text


def find_all(pattern, page):
    return [
        html.unescape(match) if isinstance(match, str) else tuple(map(html.unescape, match))
        for match in re.findall(pattern, page, re.DOTALL)
    ]


def addresses(page):
    """The URLs on this site that a page links to or loads."""
    return {url.partition("#")[0] for url in find_all(r' (?:href|src)="(/[^"]*)"', page)}
