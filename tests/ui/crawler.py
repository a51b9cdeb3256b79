"""Follows every kind of link and submits every kind of form that a site's pages have."""

import re
from collections import deque
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urldefrag, urlencode, urljoin, urlsplit

import requests

# These say what a page is about. The other parameters combine without end, so each set of names is visited once.
_SUBJECTS = {"ref", "old", "new", "graph", "name"}


@dataclass
class Form:
    method: str
    action: str
    fields: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self):
        return urlsplit(self.action).path, *sorted(self.fields)


class Page(HTMLParser):
    """A page's links, assets and forms. `answers` fills the required fields that are empty."""

    def __init__(self, response, answers):
        super().__init__()
        self.url, self.links, self.forms = response.url, [], []
        self._answers, self._form, self._select = answers, None, None
        if response.headers.get("Content-Type", "").startswith("text/html"):
            self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        for name, value in attrs.items():
            if name in ("href", "src", "formaction") or (name.startswith("data-") and re.match(r"/\w", value or "")):
                self.links.append(urldefrag(urljoin(self.url, value)).url)
        if tag == "form":
            self._form = Form(attrs.get("method", "get").lower(), urljoin(self.url, attrs.get("action", "")))
            self.forms.append(self._form)
        elif self._form and tag == "select":
            self._select = attrs.get("name")
        elif self._form and tag == "option" and self._select:
            self._form.fields.setdefault(self._select, attrs.get("value", ""))
        elif self._form and tag in ("input", "textarea", "button") and (name := attrs.get("name")):
            self._form.fields[name] = attrs.get("value") or (self._answers[name] if "required" in attrs else "")

    def handle_endtag(self, tag):
        if tag == "form":
            self._form = None
        elif tag == "select":
            self._select = None


def _kind(url):
    parts = urlsplit(url)
    return parts.path, *sorted((name, value if name in _SUBJECTS else "") for name, value in parse_qsl(parts.query))


class Crawler:
    def __init__(self, root, answers):
        self.root, self.answers, self.origin = root, answers, urljoin(root, "/").rstrip("/")
        self.session = requests.Session()
        self.session.trust_env = False
        self.visited, self.failures = [], []
        self.pages_with = {}
        """The pages that have each kind of form that changes something."""

    def send(self, method, url, source, **options):
        headers = {"Accept": "text/html"} | ({"Origin": self.origin} if method == "post" else {})
        response = self.session.request(method, url, headers=headers, timeout=60, allow_redirects=False, **options)
        if response.is_redirect:
            target = urljoin(url, response.headers["Location"])
            assert target.startswith(self.root), (url, target)
            return self.send("get", target, url)
        if not response.ok:
            self.failures.append((response.status_code, url, source))
        return Page(response, self.answers)

    def follow_links(self, starts):
        waiting, seen = deque((url, "the start") for url in starts), set()
        while waiting:
            url, source = waiting.popleft()
            if _kind(url) in seen or not url.startswith(f"{self.origin}/"):
                continue
            seen.add(_kind(url))
            self.visited.append(url)
            page = self.send("get", url, source)
            waiting += [(link, url) for link in page.links]
            for form in page.forms:
                if form.method == "get":
                    waiting.append((f"{form.action.partition('?')[0]}?{urlencode(form.fields)}", url))
                else:
                    self.pages_with.setdefault(form.kind, []).append(url)

    def submit(self, kind):
        """Submits a form from a fresh copy of its page, since the forms before it have changed the registry."""
        for url in self.pages_with[kind]:
            for form in Page(self.session.get(url, timeout=60), self.answers).forms:
                if form.method == "post" and form.kind == kind:
                    return self.send("post", form.action, url, data=form.fields)
        raise AssertionError(f"No page has the form {kind} any more.")
