"""Creates the topics that are missing. One that exists is left as it is."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from ranwatch import limits
from ranwatch.errors import BrokerError
from ranwatch.kafka.connection import describe_cluster
from ranwatch.kafka.creation import (
    Create,
    NotCreated,
    SettingsRejected,
    TopicExists,
    creating_topics,
)
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)
_DAY_MS = 86_400_000
_REPLICAS = 3
# With the service's own values for these, data that we need could be deleted.
_REQUIRED = {"cleanup.policy", "retention.ms"}


def topic_configs(settings: KafkaSettings) -> dict[str, dict[str, int | str]]:
    """Retention counts from the time of sending, not from a record's own `ts`."""
    hourly = {"segment.ms": _DAY_MS // 24}  # only a closed segment is ever deleted
    for_input: dict[str, int | str] = {
        "retention.ms": _DAY_MS,
        "max.message.bytes": 2 * limits.MESSAGE_BYTES,
        **hourly,
    }
    return {
        settings.topic: for_input,
        settings.scores_topic: {"retention.ms": _DAY_MS, **hourly},
        settings.incidents_topic: {"retention.ms": 30 * _DAY_MS},
        settings.cells_topic: {"retention.ms": 7 * _DAY_MS, **hourly},
        settings.dead_letter_topic: {"retention.ms": 7 * _DAY_MS, "retention.bytes": 2**30},
        settings.checkpoints_topic: {
            "cleanup.policy": "compact,delete",  # deletion clears what a crashed worker left
            "retention.ms": 7 * _DAY_MS,
            "segment.ms": 600_000,
            "segment.bytes": 2**28,
            "delete.retention.ms": 600_000,
            "min.cleanable.dirty.ratio": "0.1",
        },
        settings.baselines_topic: {
            "cleanup.policy": "compact,delete",  # deletion clears the cells that were retired
            "retention.ms": 400 * _DAY_MS,
            "segment.ms": 600_000,
            "min.cleanable.dirty.ratio": "0.1",
        },
        settings.control_topic: {"cleanup.policy": "compact"},  # an accept must never expire
        settings.routes_topic: {"cleanup.policy": "compact"},
        settings.forwarded_topic: for_input,
    }


def ensure_topics(settings: KafkaSettings, names: Sequence[str]) -> None:
    """Checks that the broker answers, and creates those of our topics `names` that it lacks."""
    cluster = describe_cluster(settings)
    replicas = settings.replicas or min(_REPLICAS, len(cluster.brokers))
    if missing := [name for name in names if name not in cluster.topics]:
        _create(settings, missing, replicas)
    single = [
        name
        for name in names
        if name in cluster.topics
        and any(len(it.replicas) == 1 for it in cluster.topics[name].partitions.values())
    ]
    if single and replicas > 1:
        log.warning(
            "These topics have one replica, so losing one broker stops them: %s. "
            "Add replicas with kafka-reassign-partitions.sh.",
            ", ".join(single),
        )


def _create(settings: KafkaSettings, names: list[str], replicas: int) -> None:
    configs = topic_configs(settings)
    # Kafka's default of 1 would confirm a write that only one broker holds.
    durable: dict[str, int | str] = {"min.insync.replicas": 2} if replicas >= _REPLICAS else {}
    name = names[0]
    try:
        with creating_topics(settings, replicas) as create:
            for name in names:
                config = {key: str(value) for key, value in (durable | configs[name]).items()}
                with suppress(TopicExists):  # another process was quicker
                    _create_as_allowed(create, name, config)
                    log.info(
                        "Topic %s did not exist, and was created. Replicas: %d.", name, replicas
                    )
    except NotCreated as error:
        raise BrokerError(
            f"Topic {name} is not at {settings.broker}, or is hidden, and cannot be created: "
            f"{error}\nCheck --topic, --output-prefix and --replicas, or create it yourself."
        ) from error


def _create_as_allowed(create: Create, name: str, config: dict[str, str]) -> None:
    """Leaves out the optional settings that the service rejects, and only those."""
    with suppress(SettingsRejected):
        create(name, config, validate_only=False)
        return
    allowed = {key: value for key, value in config.items() if key in _REQUIRED}
    for key in [key for key in config if key not in _REQUIRED]:
        with suppress(SettingsRejected):  # the error's text differs between services, so ask
            create(name, allowed | {key: config[key]}, validate_only=True)
            allowed[key] = config[key]
    create(name, allowed, validate_only=False)
    if rejected := [f"{key}={value}" for key, value in config.items() if key not in allowed]:
        log.warning(
            "Kafka rejects %s for topic %s, so the service's own values apply.",
            ", ".join(rejected),
            name,
        )
