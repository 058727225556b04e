"""A worker whose model folder is empty waits for its first bundle."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest

from ranwatch.bundle.store import is_empty, read_files
from ranwatch.errors import BundleError
from ranwatch.kafka.topics import ensure_topics
from ranwatch.metrics.server import serving
from ranwatch.settings import KafkaSettings, WorkerSettings
from ranwatch.terminal import printable

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5


class WaitingMetrics:
    """The metrics and probes of a worker that has no model. A restart would not help it."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        for name, value, text in (
            ("waiting_for_model", 1, "1 while the worker waits for its first bundle, else absent."),
            ("ready", 0, "1 while in the group and working."),
            ("healthy", 1, "0 if a restart might help."),
        ):
            Gauge(f"ranwatch_{name}", text, registry=registry).set(value)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def is_healthy(self) -> bool:
        return True

    def is_ready(self) -> bool:
        return False


@contextmanager
def waiting_for_bundle(
    folder: Path, kafka: KafkaSettings, settings: WorkerSettings
) -> Iterator[None]:
    """Enters the block when the folder is not empty. After a wait, probes are answered until the
    block ends, since the first load of a bundle is slow."""
    if not is_empty(folder):
        yield
        return
    ensure_topics(kafka, [kafka.topic])  # a wrong address is reported now, and the feed can start
    metrics = WaitingMetrics()
    with serving(metrics, metrics, settings):
        log.info(
            "Waiting for the first bundle: %s is empty. `ranwatch retrain` or `ranwatch train` "
            "writes one. Records wait in %s until then.",
            printable(str(folder)),
            kafka.topic,
        )
        _wait(folder)
        yield


def _wait(folder: Path) -> None:
    reported = ""
    while True:
        try:
            if not is_empty(folder):
                log.info("Model %s has arrived.", read_files(folder)[0].id)
                return
        except (BundleError, OSError) as error:  # it may be half copied
            if str(error) != reported:
                reported = str(error)
                log.warning("Still waiting: %s", printable(reported))
        time.sleep(_LOOK_SECONDS)
