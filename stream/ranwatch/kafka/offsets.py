"""Looks up offsets by time, and how far a consumer is behind."""

from collections.abc import Sequence

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

Offsets = dict[int, int]  # by partition


def find_offsets(
    consumer: Consumer,
    topic: str,
    partitions: Sequence[int],
    times: Sequence[int],
    timeout_seconds: float,
) -> list[Offsets]:
    """For each time, the offset of each partition's first message from then on, or else its end.

    A time is OFFSET_BEGINNING, OFFSET_END, or epoch milliseconds by Kafka's timestamps.
    """

    def ask(time: int) -> Offsets:
        asked = [TopicPartition(topic, partition, time) for partition in partitions]
        answers = consumer.offsets_for_times(asked, timeout_seconds)
        for answer in answers:
            if answer.error:
                raise KafkaException(answer.error)
        return {answer.partition: answer.offset for answer in answers}

    ends = ask(OFFSET_END)  # first, so that a message that arrives meanwhile is not skipped
    found = [ends if time == OFFSET_END else ask(time) for time in times]
    return [{n: at if at >= 0 else ends[n] for n, at in offsets.items()} for offsets in found]


def offset_at(consumer: Consumer, place: TopicPartition, time_ms: int) -> int:
    """`find_offsets` for one partition and one time."""
    [offsets] = find_offsets(consumer, place.topic, [place.partition], [time_ms], timeout_seconds=5)
    return offsets[place.partition]


def total_lag(consumer: Consumer, positions: Sequence[TopicPartition]) -> int:
    """The number of messages after these positions, as of the last fetch. It sends no request."""
    return sum(
        max(consumer.get_watermark_offsets(place, cached=True)[1] - place.offset, 0)
        for place in positions
    )
