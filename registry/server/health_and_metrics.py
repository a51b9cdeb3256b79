"""Health checks, Prometheus metrics and the request log."""

import logging
import os
import re
import time

from flask import Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from registry.records.errors import RegistryError, Unavailable
from registry.records.text import printable
from registry.server.api.bodies import json_response
from registry.server.auth import requires_role
from registry.server.state import state
from registry.store import journal

_log = logging.getLogger("registry.requests")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_SECRET = re.compile("(?<=onnxreg_)[0-9a-z_]+")  # as when a token is revoked by its secret, and not its name


def install(app: Flask) -> None:
    collectors = CollectorRegistry()
    request_count = Counter(
        "registry_requests", "Requests answered.", ["method", "route", "status"], registry=collectors
    )
    request_seconds = Histogram(
        "registry_request_seconds", "Time until an answer began.", ["route"], registry=collectors
    )
    response_bytes = Counter("registry_response_bytes", "Bytes in answers.", ["route"], registry=collectors)

    @app.before_request
    def start() -> None:
        g.started = time.perf_counter()

    @app.after_request
    def record(response: Response) -> Response:
        # Label by rule and not by path, or every model's name would become a series.
        route, elapsed = request.url_rule.rule if request.url_rule else "none", time.perf_counter() - g.started
        request_count.labels(
            request.method if request.method in _METHODS else "other", route, response.status_code
        ).inc()
        request_seconds.labels(route).observe(elapsed)
        response_bytes.labels(route).inc(0 if request.method == "HEAD" else response.content_length or 0)
        if request.endpoint not in ("healthz", "readyz") or response.status_code != 200:
            caller = g.caller.name if "caller" in g else "-"
            request_line = printable(f"{request.method} {_SECRET.sub('...', request.path[:300])}")
            _log.info(
                "%s %s %s %d %.0f ms", request.remote_addr, caller, request_line, response.status_code, 1000 * elapsed
            )
        return response

    @app.get("/healthz")
    @requires_role(None)
    def healthz() -> Response:
        return json_response({"status": "ok"})

    @app.get("/readyz")
    @requires_role(None)
    def readyz() -> Response:
        context = state().context
        try:
            context.check_current()
            if not journal.read_marker(context.objects):  # a volume that is not mounted looks like an empty journal
                raise Unavailable(f"The store at {context.objects.address} is missing or empty.")
        except RegistryError as error:
            raise Unavailable(error.message) from error  # anyone may ask, so the reason only goes to the log
        return json_response({"status": "ok"})

    @app.get("/metrics")
    @requires_role("read")
    def metrics() -> Response:
        registry = collectors
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # the sum over all workers
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)
