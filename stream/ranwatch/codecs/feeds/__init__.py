"""The messages that gNBs and collectors send. One decoder serves files, Kafka and the bridge."""

from ranwatch.codecs.feeds.batches import Batch, Report, Table
from ranwatch.codecs.feeds.fields import CAUSES, Malformed
from ranwatch.codecs.feeds.reports import Reader, read_decoded

__all__ = ["CAUSES", "Batch", "Malformed", "Reader", "Report", "Table", "read_decoded"]
