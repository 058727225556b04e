"""How /metrics is served."""

import gzip
import sys
from types import SimpleNamespace
from urllib.request import Request, urlopen

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from ranwatch.metrics.server import serving
from ranwatch.settings import WorkerSettings
from tests.servers.process import free_port


def test_a_scrape_gives_way_to_the_worker_and_is_compressed_on_request():
    registry, port = CollectorRegistry(), free_port()
    metrics = SimpleNamespace(text=lambda: generate_latest(registry))
    Gauge("switch", "Seconds.", registry=registry).set_function(sys.getswitchinterval)
    url, usual = f"http://127.0.0.1:{port}/metrics", sys.getswitchinterval()
    probes = SimpleNamespace(is_healthy=bool, is_ready=bool)
    with serving(metrics, probes, WorkerSettings(metrics_port=port)):
        plain = urlopen(url).read()
        zipped = urlopen(Request(url, headers={"Accept-Encoding": "gzip"}))
    assert zipped.headers["Content-Encoding"] == "gzip" and gzip.decompress(zipped.read()) == plain
    assert float(plain.split()[-1]) < usual / 10 and sys.getswitchinterval() == usual
