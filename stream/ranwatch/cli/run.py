import signal
import sys

from ranwatch.cli.options import Model
from ranwatch.settings import KafkaSettings, LineSettings, WorkerSettings
from ranwatch.stopping import wait_for


def run(model: Model, kafka: KafkaSettings, settings: WorkerSettings, lines: LineSettings) -> None:
    """Score the records on a Kafka topic, and publish results, incidents and metrics."""
    # There is nothing to save yet, and a container's first process would ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    from ranwatch.bundle.reload import LiveModel
    from ranwatch.worker.app import running
    from ranwatch.worker.first_bundle import waiting_for_bundle
    from ranwatch.worker.worker import Worker

    with waiting_for_bundle(model, kafka, settings):
        worker = Worker(kafka, settings, LiveModel(model, lines, settings.cell_timeout_seconds))
    with running(worker) as stop:
        wait_for(stop)
