"""Prints the payload of O-RAN SC's TS_ANOMALY_UPDATE (RMR type 30003) for each UE's incident.

    python examples/traffic_steering.py 127.0.0.1:9092

It needs confluent-kafka and nothing of ranwatch. Hand each payload to your RMR sender.
"""

import json
import re
import sys
import time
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
STALE_SECONDS = 60  # an older incident is no reason for a handover now


def payload(incident: dict) -> str | None:
    if incident["event"] != "open" or not SAFE_ID.fullmatch(incident["ue"] or ""):
        return None
    blamed = " ".join(kpi["name"].lower() for kpi in incident["kpis"])
    words = [word for word, names in DEGRADATIONS.items() if re.search(names, blamed)]
    anomaly = {"ue-id": incident["ue"], "time": incident["ts"], "Degradation": " ".join(words)}
    return json.dumps([anomaly])


def main(broker: str, topic: str = "ranwatch.incidents") -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": broker,
            "group.id": f"traffic-steering.{topic}",
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,  # only what has been handled is committed
        }
    )
    consumer.subscribe([topic])
    seen: OrderedDict[tuple[str, str], None] = OrderedDict()  # delivery is at least once
    try:
        while True:
            if (message := consumer.poll(1)) is None:
                continue
            if message.error():
                print(message.error().str(), file=sys.stderr)
                continue
            incident = json.loads(message.value())
            key = (incident["id"], incident["event"])
            recent = message.timestamp()[1] / 1000 > time.time() - STALE_SECONDS
            if recent and key not in seen and (update := payload(incident)):
                print(update, flush=True)
            seen[key] = None
            if len(seen) > 100_000:
                seen.popitem(last=False)
            consumer.store_offsets(message)
    except KeyboardInterrupt:
        consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
