"""A webhook receiver on loopback."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

from werkzeug.wrappers import Request, Response

from tests.support.serving import eventually, listening


@dataclass
class Call:
    path: str
    headers: dict
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)


class Receiver:
    """Records each call. `answer` returns its status, or a whole response."""

    def __init__(self):
        self.calls, self.url, self.answer = [], "", lambda: 204

    @property
    def host(self):
        return self.url.removeprefix("http://")

    def __call__(self, environ, start):
        request = Request(environ)
        self.calls.append(Call(request.full_path, dict(request.headers), request.get_data()))
        answer = self.answer()
        return (Response(status=answer) if isinstance(answer, int) else answer)(environ, start)

    def seqs(self):
        return [call.event["data"].get("seq") for call in self.calls]

    def wait_for(self, count):
        eventually(lambda: len(self.calls) >= count)


@contextmanager
def receiving():
    with listening(receiver := Receiver()) as receiver.url:
        yield receiver
