"""Creates the topics that are missing. One that exists is left as it is."""

import logging
from collections.abc import Sequence
from contextlib import closing

from ranwatch import limits
from ranwatch.errors import BrokerError
from ranwatch.kafka.connection import admin_config, list_topics
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)
_DAY_MS = 86_400_000


def topic_configs(settings: KafkaSettings) -> dict[str, dict[str, int | str]]:
    """Retention counts from the time of sending, not from a record's own `ts`."""
    hourly = {"segment.ms": _DAY_MS // 24}  # only a closed segment is ever deleted
    return {
        settings.topic: {
            "retention.ms": _DAY_MS,
            "max.message.bytes": 2 * limits.MESSAGE_BYTES,
            **hourly,
        },
        settings.scores_topic: {"retention.ms": _DAY_MS, **hourly},
        settings.incidents_topic: {"retention.ms": 30 * _DAY_MS},
        settings.dead_letter_topic: {"retention.ms": 7 * _DAY_MS, "retention.bytes": 2**30},
        settings.checkpoints_topic: {
            "cleanup.policy": "compact,delete",  # deletion clears what a crashed worker left
            "retention.ms": 7 * _DAY_MS,
            "segment.ms": 600_000,
            "segment.bytes": 2**28,
            "delete.retention.ms": 600_000,
            "min.cleanable.dirty.ratio": "0.1",
        },
    }


def ensure_topics(settings: KafkaSettings, names: Sequence[str]) -> None:
    """Checks that the broker answers, and creates those of our topics `names` that it lacks."""
    existing = list_topics(settings)
    if missing := [name for name in names if name not in existing]:
        _create(settings, missing)


def _create(settings: KafkaSettings, names: list[str]) -> None:
    from kafka import KafkaAdminClient  # slow to import, and seldom needed
    from kafka.errors import KafkaError, TopicAlreadyExistsError

    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    configs = topic_configs(settings)
    name = names[0]
    try:
        with closing(KafkaAdminClient(**admin_config(settings))) as admin:
            for name in names:
                topic = {
                    "num_partitions": settings.partitions,
                    "replication_factor": -1,  # the broker's default
                    "configs": {key: str(value) for key, value in configs[name].items()},
                }
                try:
                    admin.create_topics({name: topic}, wait_for_metadata=True)
                except TopicAlreadyExistsError:
                    continue  # another process was quicker
                log.info("Topic %s did not exist, and was created.", name)
    except (KafkaError, ValueError) as error:
        raise BrokerError(
            f"Topic {name} is not at {settings.broker}, or is hidden, and cannot be created "
            f"({type(error).__name__}). Check --topic and --output-prefix, or have it made."
        ) from error
