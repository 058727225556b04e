"""Serves /metrics, /healthz and /readyz."""

import gzip
import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client.exposition import (
    CONTENT_TYPE_PLAIN_0_0_4,
    ThreadingWSGIServer,
    gzip_accepted,
)

from ranwatch.errors import RanwatchError

log = logging.getLogger(__name__)

# The worker lets go of the GIL many times a batch. During a scrape it would wait Python's usual
# 5 ms to get it back each time, and a batch of 2 ms would take 80.
_SWITCH_SECONDS = 50e-6
_ONE_SCRAPE = threading.Lock()


class MetricsSource(Protocol):
    def text(self) -> bytes: ...


class Address(Protocol):
    @property
    def metrics_host(self) -> str: ...
    @property
    def metrics_port(self) -> int: ...


class Probes(Protocol):
    def is_healthy(self) -> bool: ...
    def is_ready(self) -> bool: ...


class _Handler(WSGIRequestHandler):
    timeout = 30  # seconds; a client that sends nothing does not keep its thread

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not logged."""


@contextmanager
def _switching_threads_often() -> Iterator[None]:
    with _ONE_SCRAPE:
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            yield
        finally:
            sys.setswitchinterval(usual)


@contextmanager
def serving(metrics: MetricsSource, probes: Probes, settings: Address) -> Iterator[None]:
    checks = {"/healthz": probes.is_healthy, "/readyz": probes.is_ready}

    def scrape(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        with _switching_threads_often():
            body = metrics.text()
        headers = [("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)]
        if gzip_accepted(environ.get("HTTP_ACCEPT_ENCODING", "")):
            body = gzip.compress(body, 1)  # the default level takes 15 times the CPU
            headers.append(("Content-Encoding", "gzip"))
        start_response("200 OK", headers)
        return [body]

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
