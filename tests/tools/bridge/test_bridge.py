"""The bridge as a process, between a stand-in gNB on loopback and Apache Kafka."""

import json
import socket
import uuid
from collections import Counter
from threading import Event, Thread

import pytest
from websockets.sync.server import serve

from ranwatch.kafka.connection import list_topics
from ranwatch.kafka.reader import read_topic
from ranwatch.settings import KafkaSettings
from ranwatch.tools.bridge import forwarding
from ranwatch.tools.bridge.translator import Translator
from tests.codecs.messages import TS, newer_srsran, older_srsran
from tests.commands import RANWATCH, ranwatch
from tests.servers.kafka import Kafka
from tests.servers.process import Server, eventually, free_port


class Bridge(Server):
    ready_line = "was created"

    def __init__(self, folder, kafka, *arguments):
        super().__init__(folder)
        self.kafka = KafkaSettings(broker=kafka.address, topic=f"kpis-{uuid.uuid4()}")
        self.arguments = [*arguments, f"--broker={kafka.address}", f"--topic={self.kafka.topic}"]

    def command(self):
        return [*RANWATCH, "bridge", *self.arguments]

    def sent(self, count):
        """(key, record) in the order of sending, once there are `count`."""

        def enough():
            found = [it for batch in read_topic(self.kafka, self.kafka.topic) for it in batch]
            return len(found) >= count and found

        found = sorted(eventually(enough), key=lambda it: (it.key(), it.offset()))
        return [(it.key().decode(), json.loads(it.value())) for it in found]


def udp(port, *datagrams):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as gnb:
        for datagram in datagrams:
            gnb.sendto(datagram.encode(), ("127.0.0.1", port))


def test_udp_metrics_become_keyed_records_and_what_is_dropped_is_counted(kafka, tmp_path):
    port, texts = free_port(), [older_srsran(ts=TS + 1000 * at) for at in range(5)]
    with Bridge(tmp_path, kafka, f"udp://127.0.0.1:{port}", "--site", "lab") as bridge:
        udp(
            port,
            texts[0],
            "not JSON",
            texts[1].strip() + texts[2][:50],  # back to back, and split
            texts[2][50:],
            texts[3][:50],  # its end is lost
            texts[4],
            '{"timestamp": 1772366405.25, "du": {}}',
            older_srsran(ts=TS + 5000, ues=[]),
        )
        sent = bridge.sent(5)
        bridge.stop()
    record = {"cell": "lab/1", "ue": "17921", "kpis": {"cqi": 12}}
    expected = [record | {"ts": TS + 1000 * at} for at in (0, 1, 2, 4)]
    assert sent == [("lab/1", it) for it in [*expected, {"ts": TS + 5000, "cell": "lab/1"}]]
    said = bridge.log.read_text()
    assert bridge.process.returncode == 0
    assert "Sent 4 records and 1 heartbeats" in said
    assert "ignored 1 other messages; dropped 2 bad_syntax" in said
    assert "17921" not in said


def test_the_bridge_waits_for_a_websocket_gnb_and_subscribes_at_each_connection(kafka, tmp_path):
    commands, port = [], free_port()

    def gnb(connection):
        commands.append(connection.recv())
        if len(commands) == 1:
            connection.send('{"cmd": "metrics_subscribe", "error": "JSON metrics are off"}')
            commands.extend(connection)
            return
        connection.send('{"cmd": "metrics_subscribe", "timestamp": "2026-03-01T12:00:00.000"}')
        cell = {"cell_metrics": {"pci": 1}} | (
            {"ue_list": [{"rnti": 70, "cqi": -1}]} if len(commands) == 2 else {}
        )
        connection.send(newer_srsran(cell))
        if len(commands) == 3:
            commands.extend(connection)

    with Bridge(tmp_path, kafka, f"ws://127.0.0.1:{port}") as bridge:
        eventually(lambda: "Retrying" in bridge.log.read_text())
        with serve(gnb, "127.0.0.1", port) as server:
            Thread(target=server.serve_forever, daemon=True).start()
            [(key, record), (_, heartbeat)] = bridge.sent(2)
            bridge.stop()
    assert key == f"{socket.gethostname()}/1"
    assert (record["ue"], record["kpis"]["cqi"]) == ("70", None)
    assert heartbeat == {"ts": TS, "cell": key}
    assert commands == ['{"cmd":"metrics_subscribe"}'] * 3
    assert "set metrics.enable_json" in bridge.log.read_text()


def test_what_comes_while_kafka_restarts_is_sent_once_it_is_back(tmp_path):
    port = free_port()
    with (
        Kafka(tmp_path / "kafka") as kafka,
        Bridge(tmp_path, kafka, f"udp://127.0.0.1:{port}") as bridge,
    ):
        kafka.stop()
        udp(port, *(older_srsran(ts=TS + at) for at in range(3)))
        kafka.start()
        assert [record["ts"] - TS for _, record in bridge.sent(3)] == [0, 1, 2]


def test_two_gnbs_with_one_pci_are_two_cells():
    translator = Translator(None, Counter())
    heard = [(host, 1, older_srsran().encode()) for host in ("gnb-a", "gnb-b")]
    assert [it.cell for [it] in translator.reports(heard)] == ["gnb-a/1", "gnb-b/1"]


def test_a_gnb_that_has_yet_to_name_a_cell_beats_as_its_site_from_then_on():
    translator = Translator("lab", Counter())
    texts = [older_srsran(ues=[]), older_srsran(), older_srsran(ues=[])]
    found = translator.reports([("gnb", 1, text.encode()) for text in texts])
    heard = [[(it.cell, it.ue) for it in reports] for reports in found]
    assert heard == [
        [("lab", None)],
        [("lab/1", "17921"), ("lab", None)],
        [("lab", None), ("lab/1", None)],
    ]


def test_a_bad_message_costs_the_rest_of_its_batch_nothing():
    dropped = Counter()
    texts = [older_srsran(), older_srsran(ts=5), older_srsran(ts=5, ues=[]), older_srsran(TS + 1)]
    found = Translator("lab", dropped).reports([("gnb", 1, text.encode()) for text in texts])
    assert ([it.ts for [it] in found], dropped) == ([TS, TS + 1], {"bad_timestamp": 2})


def test_records_that_kafka_has_no_room_for_are_counted(kafka, monkeypatch, caplog):
    monkeypatch.setattr(forwarding, "MOST_WAITING", 2)
    settings = KafkaSettings(broker=kafka.address, topic=f"kpis-{uuid.uuid4()}")
    port, stop = free_port(), Event()

    def gnb():
        try:
            eventually(lambda: settings.topic in list_topics(settings))
            udp(port, older_srsran(ues=[{"pci": 1, "rnti": it, "cqi": 9} for it in range(3)]))
            eventually(lambda: "New ones are dropped" in caplog.text)
        finally:
            stop.set()

    Thread(target=gnb).start()
    account = forwarding.forward(f"udp://127.0.0.1:{port}", None, settings, stop)
    assert account.endswith("dropped 3 records_kafka_away")


@pytest.mark.parametrize("source", ["127.0.0.1:55555", "udp://127.0.0.1:port", "http://127.0.0.1"])
def test_a_source_that_is_not_an_address_is_refused(source, kafka):
    said = ranwatch("bridge", source, "--broker", kafka.address, status=1).stderr
    assert "udp://HOST:PORT" in said


def test_a_port_that_is_taken_is_named(kafka):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*other.getsockname())
        said = ranwatch("bridge", f"udp://{address}", "--broker", kafka.address, status=1).stderr
    assert f"Cannot listen on UDP {address}" in said
