import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.cli.options import Captures, Frames
from ranwatch.settings import CaptureSettings, KafkaSettings

log = logging.getLogger(__name__)


def replay(
    captures: Captures,
    kafka: KafkaSettings,
    columns: CaptureSettings,
    model: Annotated[
        Path | None,
        Option(help="Use this bundle's columns, and its gap limit between repeats of --loop."),
    ] = None,
    speed: Annotated[
        float,
        Option(min=0, help="The speed, as a multiple of real time. 0 is as fast as possible."),
    ] = 1.0,
    loop: Annotated[
        bool, Option(help="Repeat the capture without end. Its timestamps keep rising.")
    ] = False,
    frames: Frames = False,
) -> None:
    """Send a capture to Kafka at the speed at which it was recorded."""
    from ranwatch.bundle.store import read_manifest
    from ranwatch.capture import open_capture
    from ranwatch.kafka.sender import Sender
    from ranwatch.kafka.topics import ensure_topics
    from ranwatch.tools.replay import laps, paced, send_records

    manifest = read_manifest(model) if model else None
    capture = open_capture(captures, columns, manifest=manifest)
    ensure_topics(kafka, [kafka.topic])
    log.info("Sending %s records to %s.", f"{capture.records:,}", kafka.topic)
    gap_ms = manifest.gap_ms if manifest else None
    batches = laps(capture.batches, capture.period_ms, gap_ms) if loop else capture.batches()
    due = paced(batches, speed)
    sent = sum(send_records(Sender(kafka), kafka.topic, due, capture.kpis, frames))
    log.info("Kafka has confirmed all %s records.", f"{sent:,}")
    log.info("These cells are now silent, so a worker will soon report outages for them.")
