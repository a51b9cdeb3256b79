"""A reverse proxy on loopback, which serves another server under a path prefix."""

import urllib3
from werkzeug.wrappers import Request, Response

_PER_CONNECTION = {"connection", "content-length", "host", "transfer-encoding"}


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in _PER_CONNECTION]


class Proxy:
    """A WSGI app that acts as nginx does by default: it strips the prefix, and sends the upstream's own Host."""

    def __init__(self, prefix):
        self.prefix, self.upstream = prefix, None
        self.strays = []
        """The requests that fell outside the prefix."""

    @Request.application
    def __call__(self, request):
        target = request.environ["RAW_URI"]
        if not target.startswith(f"{self.prefix}/"):
            self.strays.append(target)
            return Response(status=404)
        with urllib3.PoolManager(retries=False, timeout=60) as http:
            answer = http.request(
                request.method,
                self.upstream + target.removeprefix(self.prefix),
                body=request.get_data() or None,
                headers=dict(_end_to_end(request.headers)),
                decode_content=False,
            )
        return Response(answer.data, answer.status, _end_to_end(answer.headers))
