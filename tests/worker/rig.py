"""Real worker processes on topics of their own, and what `ranwatch score` makes of their input."""

import json
import re
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, closing, suppress
from urllib.error import HTTPError

import numpy as np
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
)
from prometheus_client.parser import text_string_to_metric_families

from ranwatch.bundle.store import demo_bundle
from ranwatch.cli import build
from ranwatch.codecs.json_output import encode_records
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.reader import read_topic
from ranwatch.kafka.sender import Sender
from ranwatch.kafka.topics import ensure_topics, topic_configs
from ranwatch.settings import KafkaSettings
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from tests.commands import RANWATCH
from tests.frames import unpacked
from tests.servers.process import Command, eventually
from tests.servers.prometheus import get
from tests.worker.comparison import differences, event_key, result_key, summary_key


def with_fast_clock(times):
    """Launches a worker for which the cells' silence passes so many times as fast."""
    code = (
        "from ranwatch import cli; from ranwatch.worker.silence import Silence as S; c = S.count; "
        f"S.count = lambda self, partition, seconds: c(self, partition, {times} * seconds); "
    )
    return [sys.executable, "-c", f"{code}cli.main()"]


def is_outage(event):
    return event["kpis"][0]["name"] == "reports"


def ranwatch(*arguments, **options):
    command = [*RANWATCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def flags(**values):
    named = {f"--{name.replace('_', '-')}": value for name, value in values.items()}
    return [flag if value is True else f"{flag}={value}" for flag, value in named.items()]


def traffic(seconds, cells=4, ues=3, seed=0):
    """One second of records at a time. Seconds 3 to 5 of each ten are so far out that any model
    opens an incident in each cell, which is still open at second 8."""
    settings = SimulationSettings(seconds=seconds, cells=cells, ues=ues, seed=seed)
    start = None
    for records in Simulation(settings).batches():
        start = start or records.ts[0]
        second = (records.ts - start) // 1000
        broken = np.isin(second % 10, (3, 4, 5))
        records.values[broken] = -1e4 - 100 * np.abs(records.values[broken])
        yield from (records[np.flatnonzero(second == s)] for s in np.unique(second))


def answered(ask):
    """A broker that has just started refuses questions for a moment."""

    def attempt():
        with suppress(KafkaException):
            return ask()

    return eventually(attempt, what="an answer from Kafka")


class WorkerProcess(Command):
    ready_line = "Metrics are at"

    @property
    def said(self):
        return self.log.read_text()

    @property
    def address(self):
        return re.findall(r"Metrics are at http://(\S+)/metrics", self.said)[-1]

    def says(self, words, times=1):
        eventually(lambda: self.said.count(words) >= times, 90, f"{words!r} in {self.log}")

    def answers(self, path):
        try:
            return bool(get(f"http://{self.address}/{path}"))
        except HTTPError:
            return False

    def ready(self):
        eventually(lambda: self.answers("readyz"), 90, f"the worker to be ready; see {self.log}")
        return self

    def samples(self, name):
        families = text_string_to_metric_families(get(f"http://{self.address}/metrics"))
        return [s for family in families for s in family.samples if s.name == f"ranwatch_{name}"]

    def total(self, name, **labels):
        return sum(s.value for s in self.samples(name) if labels.items() <= s.labels.items())

    def partitions(self):
        return {int(sample.labels["partition"]) for sample in self.samples("lag_messages")}

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(10) == 0, self.said

    def fails(self):
        """Its last words, once it has exited with an error."""
        assert self.process.wait(90) == 1, self.said
        return self.said.splitlines()[-1]


class Rig(ExitStack):
    def __init__(self, address, folder, partitions=3):
        super().__init__()
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.place = {"broker": address, "topic": f"{self.name}.kpis", "output_prefix": self.name}
        self.kafka = KafkaSettings(**self.place, partitions=partitions)
        self.folder = folder
        self.model = shutil.copytree(demo_bundle(), folder / "model")
        self.capture = folder / "sent.jsonl"
        self.admin = AdminClient(client_config(self.kafka))
        self.sender = Sender(self.kafka, patience_seconds=0)
        self.workers = []
        self.timeout = {"cell_timeout_seconds": 3600}  # for the workers and for `score`
        ensure_topics(self.kafka, list(topic_configs(self.kafka)))

    def worker(self, launcher=RANWATCH, **settings):
        quick = {"metrics_port": 0, "commit_seconds": 0.5, "session_seconds": 3}
        values = self.place | quick | {"model": self.model} | self.timeout | settings
        folder = self.folder / f"worker-{len(self.workers)}"
        self.workers.append(WorkerProcess(folder, [*launcher, "run", *flags(**values)]))
        return self.enter_context(self.workers[-1])

    def note(self, records, noted=True):
        """The messages of these records, which `scored` will count as sent."""
        messages = encode_records(records, KPIS)
        with self.capture.open("ab") as file:
            file.write(b"\n".join([*messages, b""]) if noted else b"")
        return messages

    def send(self, batches):
        for records in batches:
            self.sender.send(self.kafka.topic, records.cell, self.note(records))
        self.sender.flush()

    def consumer(self, group=None):
        return closing(Consumer(client_config(self.kafka) | {"group.id": group or self.name}))

    def places(self, topic=None):
        topic = topic or self.kafka.topic
        numbers = self.admin.list_topics(topic, timeout=60).topics[topic].partitions
        return [TopicPartition(topic, number) for number in sorted(numbers)]

    def ends(self, topic=None):
        def ask():
            places = self.places(topic)
            answers = self.admin.list_offsets(dict.fromkeys(places, OffsetSpec.latest()))
            return [answers[place].result().offset for place in places]

        return answered(ask)

    def committed(self, group=None):
        with self.consumer(group) as consumer:
            return answered(lambda: consumer.committed(self.places(), 60))

    def drained(self, group=None):
        """Waits until all the input is committed."""
        ends = self.ends()
        what = f"all input to be committed; see {self.folder}"
        eventually(lambda: [place.offset for place in self.committed(group)] == ends, 90, what)

    def scored_all(self):
        """Waits for a result for each record: some wait in the state after they are committed."""
        expected = len(self.capture.read_bytes().splitlines())

        def count():
            return len(set(map(result_key, self.each("scores"))))

        eventually(lambda: count() >= expected, 90, f"{expected} results; see {self.folder}")

    def configure(self, topic, name, value):
        change = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[change])
        self.admin.incremental_alter_configs([resource])[resource].result()

        def in_force():
            return self.admin.describe_configs([resource])[resource].result()[name].value

        eventually(lambda: in_force() == str(value))

    def delete_records(self, topic):
        """As retention would."""
        ends = zip(self.places(topic), self.ends(topic), strict=True)
        places = [TopicPartition(topic, place.partition, end) for place, end in ends]
        for deletion in self.admin.delete_records(places).values():
            deletion.result()

    def each(self, kind, prefix=None):
        for batch in read_topic(self.kafka, f"{prefix or self.name}.{kind}"):
            yield from (it for message in batch for it in unpacked(message.value()))

    def read(self, kind, prefix=None):
        return list(self.each(kind, prefix))

    def unclosed(self):
        events = self.read("incidents")
        return {e["id"] for e in events} - {e["id"] for e in events if e["event"] == "close"}

    def scored(self, capture=None, **settings):
        """The results, incidents and summaries of `ranwatch score`, for all that was sent."""
        files = {name: self.folder / f"{name}.jsonl" for name in ("out", "incidents", "cells")}
        arguments = flags(**{"model": self.model} | self.timeout | files | settings)
        capture = str(capture or self.capture)
        build()(["score", capture, "--allow-misfit", *arguments], standalone_mode=False)
        return [map(json.loads, file.read_bytes().splitlines()) for file in files.values()]

    def close_incidents(self, **settings):
        """Lets the cells fall silent, as they do at the end of a capture."""
        for worker in self.workers:
            if worker.process.poll() is None:
                worker.stop()
        last = self.worker(with_fast_clock(1000), **settings).ready()
        eventually(last.partitions)

        def all_are_silent():
            names = "cell_learning", "silence_limit_seconds", "silent_seconds"
            live, limit, silent = (
                {s.labels["cell"]: s.value for s in last.samples(n)} for n in names
            )
            waiting = [cell for cell in live if silent.get(cell, 0) <= limit.get(cell, 0)]
            return not (waiting or last.total("lag_messages") or last.total("active_ues"))

        eventually(all_are_silent, 90)
        last.stop()

    def compare(self, closed=False, **settings):
        """How the results, the incidents and the summaries differ from those of `ranwatch score`.

        Unless `closed`, what comes of the capture's end is not expected yet. If it is, the worker
        has also seen each cell stop, and may have opened an outage that a file does not have.
        """
        results, events, summaries = map(list, self.scored(**settings))
        last = {result["cell"]: result["ts"] for result in results}
        published = self.read("incidents")
        if closed:
            published = [e for e in published if not is_outage(e) or e["since"] <= last[e["cell"]]]
        else:
            end = json.loads(self.capture.read_bytes().splitlines()[-1])["ts"]
            events = [e for e in events if e["reason"] != "silent" or e["ts"] < end]
            summaries = [s for s in summaries if s["ts"] + s["interval_ms"] <= last[s["cell"]]]
        return (
            differences(results, self.each("scores"), result_key),
            differences(events, published, event_key),
            differences(summaries, self.each("cells"), summary_key),
        )

    def assert_undisturbed(self, **settings):
        self.drained()
        for found in self.compare(**settings):
            assert found.expected and not found.lost + found.wrong, found.lost[:2] + found.wrong[:2]
        assert not any("Fresh start" in worker.said for worker in self.workers)
        assert not self.read("dead-letter")
