"""What the worker knows of its topics, and the check that none has been deleted."""

from ranwatch.errors import BrokerError
from ranwatch.kafka.connection import list_topics
from ranwatch.kafka.topics import ensure_topics, topic_configs
from ranwatch.settings import KafkaSettings
from ranwatch.worker.health import Health


class Topics:
    def __init__(self, kafka: KafkaSettings) -> None:
        """Creates those that the worker cannot do without."""
        if kafka.topic in kafka.output_topics:
            raise BrokerError(f"{kafka.topic} is the worker's own output. Give another --topic.")
        self._kafka = kafka
        self._needed = [name for name in topic_configs(kafka) if name not in kafka.optional_topics]
        self.partition_counts: dict[str, int] = {}  # by topic
        self.input_id = ""  # it changes if the input topic is made again
        ensure_topics(kafka, self._needed)

    @property
    def input_partitions(self) -> int:
        return self.partition_counts[self._kafka.topic]

    @property
    def checkpoint_partitions(self) -> int:
        return self.partition_counts[self._kafka.checkpoints_topic]

    def check(self, health: Health) -> None:
        partition_counts, found = list_topics(self._kafka), health.probe()
        self.input_id = self.input_id or found
        missing = self._needed - partition_counts.keys()
        if missing or found != self.input_id:
            raise BrokerError(
                f"Topic {min(missing, default=self._kafka.topic)} was deleted, or is now hidden "
                "from this user. Start the worker again: it creates the topics that are missing."
            )
        self.partition_counts = partition_counts
