"""`docker compose --profile live up`, with a stand-in for the gNB on loopback."""

import socket
import subprocess

import numpy as np

from ranwatch.bundle.store import read_manifest
from ranwatch.kafka.incident_log import latest_incidents
from ranwatch.settings import KafkaSettings
from tests.codecs.messages import TS, older_srsran
from tests.commands import RANWATCH
from tests.deployment.stack import Stack, compose_config
from tests.servers.process import eventually
from tests.servers.prometheus import get

RNTIS = 1_792_101, 1_792_102, 1_792_103


def report(stack, minutes, fall=0):
    with socket.socket(type=socket.SOCK_DGRAM) as gnb:
        for minute in minutes:
            random = np.random.default_rng(minute)
            ues = [
                {"pci": 1, "rnti": rnti, "pusch_snr_db": round(random.normal(25 - fall), 1)}
                | {"dl_brate": round(random.uniform(1e6, 2e6))}
                for rnti in RNTIS
            ]
            message = older_srsran(TS + 60_000 * minute, ues).encode()
            gnb.sendto(message, ("127.0.0.1", stack.ports[55555]))


def says(service, words):
    eventually(lambda: words in service.log.read_text(), 120, f"{words!r} in {service.log}")


def test_only_the_live_profile_has_a_bridge_and_torch_and_it_replays_nothing():
    usual, live = compose_config()["services"], compose_config(COMPOSE_PROFILES="live")["services"]
    assert (usual.keys() - live.keys(), live.keys() - usual.keys()) == (
        {"prepare", "replay"},
        {"bridge", "retrain"},
    )
    assert [name for name, it in live.items() if "args" in it.get("build", {})] == ["retrain"]
    assert live["bridge"]["ports"][0]["host_ip"] == "127.0.0.1"


def test_a_gnb_at_the_bridge_leads_to_incidents_with_no_further_command(tmp_path):
    with Stack(tmp_path, COMPOSE_PROFILES="live") as stack:
        stack.start("kafka")
        prometheus, retrain = stack.start("prometheus"), stack.start("retrain")
        bridge, worker = stack.start("bridge"), stack.start("worker")  # healthy while it waits
        stack.start("console")
        says(worker, "Waiting for the first bundle")
        assert get(f"http://127.0.0.1:{stack.ports[9464]}/healthz")
        says(bridge, "Listening")
        report(stack, range(30))
        eventually(lambda: prometheus.total("ranwatch_retrain_data_needed_seconds") == 20 * 60)
        says(retrain, "more is needed")
        kafka = KafkaSettings(broker=f"127.0.0.1:{stack.ports[9092]}")
        second = [*RANWATCH, "retrain", "--once", "--model=model", f"--broker={kafka.broker}"]
        assert b"Another" in subprocess.run(second, cwd=stack.work, capture_output=True).stderr

        report(stack, range(30, 60))
        says(retrain, "Wrote the first model")
        report(stack, range(60, 70), fall=20)
        says(worker, "Reading partitions")
        [page] = eventually(lambda: [it for it in latest_incidents(kafka) if it.ue is None], 90)
        assert page.model == read_manifest(stack.work / "model").id
        assert page.since // 60_000 == TS // 60_000 + 60 and page.kpis[0].name == "pusch_snr_db"
        eventually(lambda: prometheus.total("ranwatch_retrain_attempts_total") == 1)
        assert stack.healthy("worker")
        retrain.process.terminate()
        assert retrain.process.wait(30) == 0
    stored = [path.read_bytes() for path in stack.work.glob("model*/*") if path.is_file()]
    assert not any(str(rnti).encode() in file for rnti in RNTIS for file in stored)
