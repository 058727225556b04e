"""What cannot go on stops soon, says why, and commits nothing that it has not done."""

import signal
import socket
import subprocess
import sys
import time

import pytest

from tests.servers.kafka import Kafka
from tests.servers.process import eventually, free_port
from tests.worker.rig import RANWATCH, Rig, flags, ranwatch, traffic

# Runs the worker with one method that fails, after doing its work, once a file exists.
BUGGY = """
import os, sys
from ranwatch.cli import main
from ranwatch.worker.scoring import Engine, Partition, Scoring
def buggy(*arguments, sound={method}):
    answer = sound(*arguments)
    return 1 / 0 if os.path.exists("bug") else answer
{method} = buggy
main()
"""
# Runs the worker with little patience. If a file exists, the engine first does what it says.
IMPATIENT = """
import pathlib, time
from ranwatch.cli import main
from ranwatch.engine.pipeline import Engine
from ranwatch.worker import health, watchdog
health._PROBE_SECONDS = 0.5
watchdog.UNREADY_SECONDS, watchdog.UNHEALTHY_SECONDS, watchdog.EXIT_SECONDS = 1, 2, 4
def slowed(*arguments, sound=Engine.receive, orders=pathlib.Path("orders")):
    while orders.exists():
        if orders.read_text() == "wait":
            time.sleep(3600)
    return sound(*arguments)
Engine.receive = slowed
main()
"""


def test_a_worker_waits_out_the_brokers_absence_and_can_be_stopped_in_it(tmp_path):
    seconds = list(traffic(12))
    with Kafka(tmp_path / "kafka") as broker, Rig(broker.address, tmp_path) as rig:
        staying, leaving = rig.worker(), rig.worker(session_seconds=10)
        eventually(lambda: staying.partitions() and leaving.partitions())
        rig.send(seconds[:5])
        broker.kill()
        staying.says("is unreachable")
        assert not staying.answers("readyz") and staying.answers("healthz")
        assert (staying.total("ready"), staying.total("healthy")) == (0, 1)
        leaving.stop()
        broker.start()
        staying.says("Kafka is back")
        rig.send(seconds[5:])
        rig.assert_undisturbed()
        assert staying.answers("readyz")
        assert staying.said.count("is unreachable") == 1
        assert len(staying.said.splitlines()) < 12, staying.said


def test_a_busy_worker_is_healthy_and_a_stuck_one_fails_says_where_and_exits(rig):
    seconds = list(traffic(8))
    worker = rig.worker([sys.executable, "-c", IMPATIENT]).ready()
    (worker.folder / "orders").write_text("compute")
    rig.send(seconds)
    time.sleep(5)
    assert worker.answers("healthz") and "no progress" not in worker.said
    (worker.folder / "orders").write_text("wait")
    eventually(lambda: not worker.answers("healthz"))
    assert not worker.answers("readyz")
    last = worker.fails()
    assert "It is in slowed (__main__:" in last and "ranwatch.worker.scoring" in last
    assert "Kafka" not in last
    rig.worker()
    rig.assert_undisturbed()


@pytest.mark.parametrize("method", ["Engine.receive", "Scoring.pass_time"])
def test_a_bug_stops_the_worker_with_no_commit(rig, method):
    launcher = [sys.executable, "-c", BUGGY.format(method=method)]
    worker = rig.worker(launcher, commit_seconds=3600).ready()
    rig.send(seconds := list(traffic(2))[:1])
    eventually(lambda: worker.total("records_total") == len(seconds[0]))
    (worker.folder / "bug").touch()
    rig.send(list(traffic(2))[1:])
    assert "ZeroDivisionError" in worker.fails()
    assert "Stopping with no commit" in worker.said
    assert [place.offset for place in rig.committed()] == [0, 0, 0]


def test_a_bug_inside_a_rebalance_stops_the_worker_too(rig):
    launcher = [sys.executable, "-c", BUGGY.format(method="Partition.checkpoint")]
    worker = rig.worker(launcher, commit_seconds=3600).ready()
    rig.send(traffic(6))
    eventually(lambda: worker.total("records_total"))
    (worker.folder / "bug").touch()
    rig.worker()
    assert "ZeroDivisionError" in worker.fails()
    rig.assert_undisturbed()


@pytest.mark.parametrize("topic", ["kpis", "scores"])
def test_a_topic_deleted_under_a_worker_is_named(rig, topic):
    worker = rig.worker()
    rig.send(seconds := list(traffic(2))[:1])
    rig.drained()
    name = f"{rig.name}.{topic}"
    if topic == "kpis":  # so that a commit meets the deletion, and the partitions go first
        rig.send(list(traffic(2))[1:])
    rig.admin.delete_topics([name])[name].result()
    if topic == "scores":
        rig.send(list(traffic(2))[1:])
    assert name in worker.fails() and "Traceback" not in worker.said
    if topic == "scores":
        assert sum(place.offset for place in rig.committed()) == len(seconds[0])


def test_ctrl_c_commits_and_frees_the_partitions(rig):
    worker = rig.worker(commit_seconds=3600)
    rig.send(traffic(1))
    eventually(lambda: worker.total("records_total") == sum(rig.ends()))
    worker.process.send_signal(signal.SIGINT)
    assert worker.process.wait(10) == 0
    assert [place.offset for place in rig.committed()] == rig.ends()
    assert not rig.admin.describe_consumer_groups([rig.name])[rig.name].result().members
    assert [path.name for path in worker.folder.iterdir()] == ["server.log"]


def test_sigterm_stops_a_worker_that_is_still_connecting(rig):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        arguments = flags(broker=f"127.0.0.1:{mute.getsockname()[1]}", model=rig.model)
        with subprocess.Popen([*RANWATCH, "run", *arguments], stderr=subprocess.PIPE) as worker:
            mute.settimeout(90)
            with mute.accept()[0]:
                worker.terminate()
                assert (worker.wait(10), worker.stderr.read()) == (0, b"")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda rig: {"broker": f"127.0.0.1:{free_port()}"}, "Cannot reach Kafka at 127.0.0.1:"),
        (lambda rig: {"topic": "no spaces"}, "Topic no spaces is not at"),
        (lambda rig: {"topic": f"{rig.name}.new", "replicas": 3}, "only 1 broker"),
        (lambda rig: {"topic": rig.kafka.dead_letter_topic}, "is the worker's own output"),
        (lambda rig: {"metrics_port": rig.kafka.broker.split(":")[1]}, "another --metrics-port"),
    ],
    ids=["address", "topic", "replicas", "loop", "port"],
)
def test_a_mistake_is_named_at_the_start(rig, mistake, words):
    settings = rig.place | {"model": rig.model, "metrics_port": 0} | mistake(rig)
    done = ranwatch("run", *flags(**settings))
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
