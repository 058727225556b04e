"""The messages that gNBs and collectors send. One decoder serves files, Kafka and the bridge."""

from ranwatch.formats.feeds.batches import Batch, Report, Table
from ranwatch.formats.feeds.fields import CAUSES, Malformed
from ranwatch.formats.feeds.reports import Reader, read_decoded

__all__ = ["CAUSES", "Batch", "Malformed", "Reader", "Report", "Table", "read_decoded"]
