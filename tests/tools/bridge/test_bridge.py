"""The bridge as a process, between a stand-in gNB on loopback and Apache Kafka."""

import json
import socket
import uuid
from collections import Counter
from threading import Event, Thread

import msgspec
import numpy as np
import pytest
from websockets.sync.server import serve

from ranwatch.codecs.json_output import encode_records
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

    def sent(self, count, decode=json.loads):
        """(key, record) in the order of sending, once there are `count`."""

        def enough():
            found = [it for batch in read_topic(self.kafka, self.kafka.topic) for it in batch]
            return len(found) >= count and found

        found = sorted(eventually(enough), key=lambda it: (it.key(), it.offset()))
        return [(it.key().decode(), decode(it.value())) for it in found]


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
    [(_, records)] = translator.records(heard)
    assert records.cell == ["gnb-a/1", "gnb-b/1"]


def test_a_gnb_that_has_yet_to_name_a_cell_sends_heartbeats_as_its_site_from_then_on():
    translator = Translator("lab", Counter())
    texts = [older_srsran(ues=[]), older_srsran(), older_srsran(ues=[])]
    [(_, records)] = translator.records([("gnb", 1, text.encode()) for text in texts])
    assert list(zip(records.cell, records.ue, records.heartbeat, strict=True)) == [
        ("lab", None, True),
        *[("lab/1", "17921", False), ("lab", None, True)],
        *[("lab", None, True), ("lab/1", None, True)],
    ]


def test_each_message_keeps_its_own_kpis_and_its_place():
    kpis = [{"cqi": 1, "ri": 2}, {"ri": 4, "cqi": 3}, {"other": 5}, {"cqi": 6, "ri": 7}]
    texts = [older_srsran(ues=[{"pci": 1, "rnti": 2} | it]) for it in kpis]
    runs = Translator("lab", Counter()).records([("gnb", 1, text.encode()) for text in texts])
    found = [[dict(zip(names, row, strict=True)) for row in it.values] for names, it in runs]
    assert found == [kpis[:2], kpis[2:3], kpis[3:]]


def test_a_kpi_whose_name_has_a_quote_is_forwarded():
    record = {"ts": TS, "cell": "c", "ue": "u", "kpis": {'a"b': 1}}
    [(kpis, records)] = Translator("lab", Counter()).records(
        [("gnb", 1, json.dumps(record).encode())]
    )
    assert json.loads(encode_records(records, kpis)[0]) == record | {"cell": "lab/c"}


def test_with_frames_each_report_of_a_cell_is_one_message(kafka, tmp_path):
    port, ues = free_port(), [{"pci": 1, "rnti": it, "cqi": it} for it in (0, 7, 9)]
    with Bridge(tmp_path, kafka, f"udp://127.0.0.1:{port}", "--site=lab", "--frames") as bridge:
        udp(port, older_srsran(ues=ues), older_srsran(ts=TS + 1000, ues=[]))
        [(key, frame), (_, heartbeat)] = bridge.sent(2, msgspec.msgpack.decode)
        bridge.stop()
    np.testing.assert_equal(np.frombuffer(frame.pop("values"), "<f4"), [np.nan, 7, 9])
    about = {"frame": 1, "ts": TS, "cell": "lab/1"}
    assert frame == about | {"ues": ["0", "7", "9"], "kpis": ["cqi"], "dtype": "float32"}
    assert (key, heartbeat) == ("lab/1", about | {"ts": TS + 1000})
    assert "Sent 3 records and 1 heartbeats" in bridge.log.read_text()


def test_what_waits_for_kafka_is_limited_by_its_bytes_too():
    room, large = forwarding._QueueLimit(), [bytes(2**20)] * 20
    assert [room.take(large, waiting) for waiting in (0, 20, 40, 20)] == [True, True, False, True]


def test_a_bad_message_costs_the_rest_of_its_batch_nothing():
    dropped = Counter()
    texts = [older_srsran(), older_srsran(ts=5), older_srsran(ts=5, ues=[]), older_srsran(TS + 1)]
    [(_, found)] = Translator("lab", dropped).records([("gnb", 1, it.encode()) for it in texts])
    assert (found.ts.tolist(), dropped) == ([TS, TS + 1], {"bad_timestamp": 2})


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
