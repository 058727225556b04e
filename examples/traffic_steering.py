"""Prints the payload of O-RAN SC's TS_ANOMALY_UPDATE (RMR type 30003) for each UE's incident.

    python examples/traffic_steering.py 127.0.0.1:9092

It needs confluent-kafka and nothing of ranwatch. Hand each payload to your RMR sender.
"""

import json
import re
import sys
import time
from argparse import ArgumentParser
from collections import OrderedDict

from confluent_kafka import Consumer

# The receiver's words, in its sender's order, and the KPI names that mean each.
DEGRADATIONS = {
    "Throughput": "throughput|brate|thp|spectral_efficiency|delay|buffer",
    "RSRP": "rsrp",
    "RSRQ": "rsrq",
    "RSSINR": "sinr|snr",
}
# The receiver pastes the id, unescaped, into a request of 2,048 bytes.
SAFE_ID = re.compile(r"[\w .:/@-]{1,256}", re.ASCII)


def payload(incident: dict) -> str | None:
    if incident["event"] != "open" or not SAFE_ID.fullmatch(incident["ue"] or ""):
        return None
    blamed = " ".join(kpi["name"].lower() for kpi in incident["kpis"])
    words = [word for word, names in DEGRADATIONS.items() if re.search(names, blamed)]
    anomaly = {"ue-id": incident["ue"], "time": incident["ts"], "Degradation": " ".join(words)}
    return json.dumps([anomaly])


def due(incidents: list[dict], max_age: float) -> list[dict]:
    """The events that still call for action: recent, and of an incident that has not closed.

    Age is that of the records. A worker that drains a backlog publishes old incidents just now.
    """
    closed = {incident["id"] for incident in incidents if incident["event"] == "close"}
    recent = [it for it in incidents if abs(time.time() - it["ts"] / 1000) <= max_age]
    if skipped := len(incidents) - len(recent):
        print(f"Skipped {skipped} events more than {max_age:g} s from now.", file=sys.stderr)
    return [incident for incident in recent if incident["id"] not in closed]


def main(broker: str, topic: str, max_age: float) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": broker,
            "group.id": f"traffic-steering.{topic}",
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,  # only what has been handled is committed
        }
    )
    consumer.subscribe([topic])
    seen: OrderedDict[str, None] = OrderedDict()  # delivery is at least once
    try:
        while True:
            messages = []
            for message in consumer.consume(10_000, 0.2):
                if message.error():
                    print(message.error().str(), file=sys.stderr)
                else:
                    messages.append(message)
            for incident in due([json.loads(message.value()) for message in messages], max_age):
                if incident["id"] not in seen and (update := payload(incident)):
                    print(update, flush=True)
                seen[incident["id"]] = None
                if len(seen) > 100_000:
                    seen.popitem(last=False)
            for message in messages:
                consumer.store_offsets(message)
    except KeyboardInterrupt:
        consumer.close()


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("broker")
    parser.add_argument("topic", nargs="?", default="ranwatch.incidents")
    parser.add_argument("--max-age", type=float, default=60, help="seconds; inf for a replay")
    main(**vars(parser.parse_args()))
