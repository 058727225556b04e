"""The metrics and probes of `ranwatch retrain`."""

import time

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from ranwatch.comparison.verdict import REASONS
from ranwatch.tools.retrain.schedule import Attempt

_STUCK_SECONDS = 4 * 3600  # far longer than one training takes


class RetrainMetrics:
    def __init__(self) -> None:
        prometheus_client.disable_created_metrics()
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._turned = time.monotonic()

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"ranwatch_retrain_{name}", text, labels, registry=registry)

        self.attempts = Counter(
            "ranwatch_retrain_attempts",
            "Trainings. The result is replaced, rejected or failed.",
            ["result"],
            registry=registry,
        )
        for result in ("replaced", "rejected", "failed"):
            self.attempts.labels(result)
        self._rejected = gauge(
            "rejected", f"1 if the last candidate was rejected for: {', '.join(REASONS)}.", "reason"
        )
        self._rejections = gauge("rejections", "Candidates rejected since the last replacement.")
        self._failed = gauge("failed", "1 if the last training failed.")
        self._at = gauge("last_attempt_timestamp_seconds", "When the last training ended, or 0.")
        self._gate = gauge(
            "gate",
            "What the last comparison counted, for the live model and the candidate.",
            "model",
            "figure",
        )
        self.held = gauge("held", "1 while a rollback keeps the live model in place.")
        self.needed = gauge(
            "data_needed_seconds", "How much more data training waits for. NaN if not yet known."
        )
        self.connected = gauge("connected", "1 while the input topic can be read.")
        self.seen = gauge("feed_records", "Records and heartbeats read since the sample began.")
        self.records = gauge("sample_records", "Records in the sample.")
        self.bytes = gauge("sample_bytes", "The size of the sample.")
        self.share = gauge("sample_share", "The share of the feed that the sample keeps.")
        self.lost = gauge("lost_messages", "Messages deleted unread, as noticed since the start.")
        self.refused = gauge("refused_messages", "Messages that were refused since the start.")

    def show(self, last: Attempt) -> None:
        for reason in REASONS:
            self._rejected.labels(reason).set(reason in last.reasons)
        self._rejections.set(last.rejections)
        self._failed.set(last.result == "failed")
        self._at.set(0 if last.result == "none" else last.at)
        self._gate.clear()
        for figure, (live, candidate) in last.figures.items():
            self._gate.labels("live", figure).set(live)
            self._gate.labels("candidate", figure).set(candidate)

    def note_turn(self) -> None:
        self._turned = time.monotonic()

    def text(self) -> bytes:
        return prometheus_client.generate_latest(self._registry)

    def is_healthy(self) -> bool:
        """Waiting for Kafka or for data is healthy, since a restart would not help."""
        return time.monotonic() - self._turned < _STUCK_SECONDS

    is_ready = is_healthy
