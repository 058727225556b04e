"""Ranwatch's engine between two librdkafka clients: no Faust, checkpoints, commits or metrics.

With --relay it only copies each message, which shows what Kafka and its client cost alone.
"""

from confluent_kafka import Consumer, Message

from benchmarks.peers.job import CONSUMER, read_arguments, reduce_garbage_collection
from ranwatch.bundle.store import load_bundle
from ranwatch.codecs.frame_output import result_frames
from ranwatch.codecs.json_output import result_messages
from ranwatch.codecs.wire import Decoder
from ranwatch.engine.pipeline import Engine
from ranwatch.kafka.batches import BATCH, Batches
from ranwatch.kafka.sender import Sender
from ranwatch.settings import KafkaSettings


def main() -> None:
    arguments = read_arguments()
    bundle = load_bundle(arguments.model)
    engine, decoder = Engine(bundle), Decoder(bundle.manifest.kpis)
    sender = Sender(KafkaSettings(broker=arguments.broker))
    group = {"group.id": arguments.group, "auto.offset.reset": "earliest"}
    consumer = Consumer(CONSUMER | group | {"bootstrap.servers": arguments.broker})
    consumer.subscribe([arguments.topic])
    encode = result_frames if arguments.frames else result_messages
    take = Batches().take
    reduce_garbage_collection()
    while True:
        if not (messages := take(consumer)):
            continue
        payloads = list(map(Message.value, messages))
        if arguments.relay:
            sender.send(arguments.scores, list(map(Message.key, messages)), payloads)
        else:
            records = decoder.decode(payloads).records
            sender.send(
                arguments.scores, *encode(records, engine.process(records), bundle.manifest.id)
            )
        if len(messages) < BATCH:
            sender.send_now()


if __name__ == "__main__":
    main()
