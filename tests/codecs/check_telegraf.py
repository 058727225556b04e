"""The guide's configuration, in the real Telegraf, from its Kafka output to our decoder.

Debian has no Telegraf, so `make test` leaves this out. Name the file to pytest to run it.
"""

import re
import socket
import uuid

import pytest

from ranwatch.codecs.wire import Decoder
from ranwatch.kafka.reader import read_topic
from ranwatch.kafka.topics import ensure_topics
from ranwatch.settings import KafkaSettings
from tests.codecs.messages import TS
from tests.servers.process import ROOT, Server, eventually, free_port, program

INSTALL = "go install github.com/influxdata/telegraf/cmd/telegraf@v1.37.2"


class Telegraf(Server):
    ready_line = "Listening on"

    def command(self):
        return [program("telegraf", install=INSTALL), "--config", "telegraf.conf"]


@pytest.mark.parametrize("data_format", ["influx", "json"])
def test_the_documented_output_keeps_each_report_and_keys_it_by_host(data_format, kafka, tmp_path):
    settings, port = KafkaSettings(broker=kafka.address, topic=f"kpis-{uuid.uuid4()}"), free_port()
    ensure_topics(settings, [settings.topic])
    [output] = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/your-data.md").read_text())
    output = output.replace("127.0.0.1:9092", settings.broker).replace(
        "ranwatch.kpis", settings.topic
    )
    (tmp_path / "telegraf.conf").write_text(
        '[agent]\nhostname = "lab"\nflush_interval = "100ms"\n'
        f'[[inputs.socket_listener]]\nservice_address = "tcp://127.0.0.1:{port}"\n'
        + (output if data_format == "json" else output.partition("data_format")[0])
    )

    def sent():
        found = [it for batch in read_topic(settings, settings.topic) for it in batch]
        return len(found) >= 2 and found

    with Telegraf(tmp_path), socket.create_connection(("127.0.0.1", port)) as gnb:
        gnb.sendall(
            f"cell average_latency=3 {TS}000000\n"
            f"ue,pci=1,rnti=17921 cqi=12i,dl_brate=8.4e6 {TS}000000\n"
            f"ue,pci=1,rnti=17921 cqi=9,dl_brate=0 {TS + 20}000000\n".encode()
        )
        messages = eventually(sent)
    records = Decoder(["cqi", "dl_brate"]).decode([it.value() for it in messages]).records
    assert [it.key() for it in messages] == [b"lab"] * 2
    assert (records.ts.tolist(), records.cell, records.ue) == (
        [TS, TS + 20],
        ["lab/1"] * 2,
        ["17921"] * 2,
    )
    assert records.values.tolist() == [[12, 8.4e6], [9, 0]]
