"""Health checks, Prometheus metrics and the request log."""

import logging
import os
import time

from flask import Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from registry.records.text import printable
from registry.server.api.bodies import json_response
from registry.server.guards import needs
from registry.server.state import state

_log = logging.getLogger("registry.requests")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")


def install(app: Flask) -> None:
    own = CollectorRegistry()
    answered = Counter("registry_requests", "Requests answered.", ["method", "route", "status"], registry=own)
    seconds = Histogram("registry_request_seconds", "Time until an answer began.", ["route"], registry=own)
    sent = Counter("registry_response_bytes", "Bytes in answers.", ["route"], registry=own)

    @app.before_request
    def start() -> None:
        g.started = time.perf_counter()

    @app.after_request
    def record(response: Response) -> Response:
        # The rule and not the path, or every model's name would become a series.
        route, taken = request.url_rule.rule if request.url_rule else "none", time.perf_counter() - g.started
        answered.labels(request.method if request.method in _METHODS else "other", route, response.status_code).inc()
        seconds.labels(route).observe(taken)
        sent.labels(route).inc(0 if request.method == "HEAD" else response.content_length or 0)
        if request.endpoint not in ("healthz", "readyz") or response.status_code != 200:
            who = g.caller.name if "caller" in g else "-"
            what = printable(f"{request.method} {request.path[:300]}")
            _log.info("%s %s %s %d %.0f ms", request.remote_addr, who, what, response.status_code, 1000 * taken)
        return response

    @app.get("/healthz")
    @needs(None)
    def healthz() -> Response:
        return json_response({"status": "ok"})

    @app.get("/readyz")
    @needs(None)
    def readyz() -> Response:
        state().site.check_current()  # asks both the database and the store
        return json_response({"status": "ok"})

    @app.get("/metrics")
    @needs("read")
    def metrics() -> Response:
        registry = own
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # the sum over all workers
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)
