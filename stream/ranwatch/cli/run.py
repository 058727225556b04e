import signal
import sys

from ranwatch.cli.options import Model
from ranwatch.settings import KafkaSettings, LineSettings, WorkerSettings


def run(model: Model, kafka: KafkaSettings, settings: WorkerSettings, lines: LineSettings) -> None:
    """Score the records on a Kafka topic, and publish results, incidents and metrics."""
    # There is nothing to save yet, and a container's first process would ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    from ranwatch.bundle.reload import LiveModel
    from ranwatch.worker.app import running
    from ranwatch.worker.worker import Worker

    live_model = LiveModel(model, lines, settings.cell_timeout_seconds)
    with running(Worker(kafka, settings, live_model)) as stop:
        stop.wait()
