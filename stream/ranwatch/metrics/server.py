"""Serves /metrics, /healthz and /readyz."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from ranwatch.errors import RanwatchError
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import WorkerSettings

log = logging.getLogger(__name__)


class Probes(Protocol):
    def is_healthy(self) -> bool: ...
    def is_ready(self) -> bool: ...


class _Handler(WSGIRequestHandler):
    timeout = 30  # seconds; a client that never speaks does not keep its thread

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape is not news."""


@contextmanager
def serving(metrics: Metrics, probes: Probes, settings: WorkerSettings) -> Iterator[None]:
    scrape = make_wsgi_app(metrics.registry)
    checks = {"/healthz": probes.is_healthy, "/readyz": probes.is_ready}

    def route(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return scrape(environ, start_response)
        status = "404 Not Found"
        if check := checks.get(environ["PATH_INFO"]):
            status = "200 OK" if check() else "503 Service Unavailable"
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    host, port = settings.metrics_host, settings.metrics_port
    try:
        server = make_server(host, port, route, ThreadingWSGIServer, _Handler)
    except OSError as error:
        raise RanwatchError(
            f"Cannot serve metrics on {host}:{port}: {error.strerror}. Give another --metrics-port."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        log.info("Metrics are at http://%s:%d/metrics", host, server.server_port)
        try:
            yield
        finally:
            server.shutdown()
