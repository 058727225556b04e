from ranwatch.cli.options import Model
from ranwatch.settings import KafkaSettings, LineSettings, WorkerSettings


def run(model: Model, kafka: KafkaSettings, settings: WorkerSettings, lines: LineSettings) -> None:
    """Score the records on a Kafka topic, and publish results, incidents and metrics."""
    from ranwatch.kafka.app import running
    from ranwatch.kafka.worker import Worker
    from ranwatch.live_model import LiveModel

    with running(Worker(kafka, settings, LiveModel(model, lines))) as stop:
        stop.wait()
