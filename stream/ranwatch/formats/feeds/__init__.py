"""The messages that gNBs and collectors send. One decoder serves files, Kafka and the bridge."""

from ranwatch.formats.feeds.reports import CAUSES, Malformed, Report, read_reports

__all__ = ["CAUSES", "Malformed", "Report", "read_reports"]
