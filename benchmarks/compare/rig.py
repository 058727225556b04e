"""Starts a contender on a topic, and reads its CPU time, memory and output from outside."""

import os
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from benchmarks.compare.contenders import Contender
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.reader import read_topic
from ranwatch.settings import KafkaSettings
from tests.servers.kafka import Kafka
from tests.servers.process import ROOT, eventually

PARTITIONS = KafkaSettings.partitions
_PATIENCE_SECONDS = 180


class _Rows(msgspec.Struct, gc=False):
    ues: list[msgspec.Raw]


_decode_rows = msgspec.msgpack.Decoder(_Rows).decode


def cpu_seconds(process: subprocess.Popen) -> float:
    """User and system time, of all its threads."""
    stat = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2]
    return sum(map(int, stat.split()[11:13])) / os.sysconf("SC_CLK_TCK")


class Broker(Kafka):
    """The tests' broker, with the compiler, collector and heap that a deployment would have."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, {"log.segment.delete.delay.ms": 0})

    def command(self):
        java, *rest = super().command()
        return [java, "-Xms1g", "-Xmx1g", *(a for a in rest if not str(a).startswith("-X"))]

    def stored_bytes(self, topic: str) -> int:
        return sum(file.stat().st_size for file in self.folder.glob(f"data/{topic}-*/*.log"))


class Rig:
    def __init__(self, address: str, folder: Path) -> None:
        self.kafka = KafkaSettings(broker=address)
        self.folder = folder
        self._admin = AdminClient(client_config(self.kafka))

    def new_topic(self, suffix: str) -> str:
        name = f"bench-{uuid.uuid4().hex[:8]}.{suffix}"
        self._admin.create_topics([NewTopic(name, PARTITIONS)])[name].result()
        self.ends(name)  # waits until its partitions have leaders
        return name

    def ends(self, topic: str) -> list[int]:
        """The messages that the broker holds, by partition."""
        places = {TopicPartition(topic, n): OffsetSpec.latest() for n in range(PARTITIONS)}

        def ends() -> list[int]:
            with suppress(KafkaException):  # a new topic has no leaders at first
                answers = self._admin.list_offsets(places)
                return [answers[place].result().offset for place in places]
            self._admin.list_topics(topic)  # or the client would keep to what it last heard
            return []

        return eventually(ends, what=f"the end offsets of {topic}")

    def delete_topics(self, mark: str) -> None:
        names = [name for name in self._admin.list_topics().topics if mark in name]
        for deletion in self._admin.delete_topics(names).values():
            deletion.result()

    @contextmanager
    def running(
        self,
        contender: Contender,
        topic: str,
        model: Path,
        flags: Sequence[str] = (),
        workers: int = 1,
    ) -> Iterator["ContenderRun"]:
        """The contender reads `topic` from its start, with a group and output of its own."""
        scores = self.new_topic("scores")
        name = scores.removesuffix(".scores")
        if contender.checkout != ROOT:
            model = contender.checkout / "onnx_models/demo"
        command = [*contender.command, *flags, "--broker", self.kafka.broker, "--topic", topic]
        command += ["--model", str(model), "--group", name, "--output-prefix", name]
        run = ContenderRun(self, contender, scores, command, self.folder / name, [])
        run.folder.mkdir()
        try:
            for _ in range(workers):
                run.start_worker()
            yield run
        finally:
            run.kill()
            self.delete_topics(name)


@dataclass
class ContenderRun:
    rig: Rig
    contender: Contender
    scores: str  # the topic of results
    command: list[str]
    folder: Path
    processes: list[subprocess.Popen]

    def start_worker(self) -> None:
        # These variables could change a contender's settings, or turn on Bytewax's web server.
        foreign = ("RANWATCH_", "BYTEWAX_", "QUIX", "FAUST_")
        inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith(foreign)}
        sources = self.contender.checkout, self.contender.checkout / "stream"
        with (self.folder / "log").open("ab") as log:
            self.processes.append(
                subprocess.Popen(
                    self.command,
                    cwd=self.folder,
                    env=inherited | {"PYTHONPATH": os.pathsep.join(map(str, sources))},
                    stdout=log,
                    stderr=log,
                )
            )

    def kill(self) -> None:
        while self.processes:
            process = self.processes.pop()
            process.kill()
            process.wait()

    def ends(self) -> list[int]:
        if any(process.poll() is not None for process in self.processes):
            raise RuntimeError(self._failure("stopped"))
        return self.rig.ends(self.scores)

    def results(self, start: list[int] | None, end: list[int]) -> int:
        """How many there are between two readings of `ends`. Frames are read, to count them."""
        start = start or [0] * len(end)
        if not self.contender.frames:
            return sum(end) - sum(start)
        return sum(
            len(_decode_rows(message.value()).ues)
            for batch in read_topic(self.rig.kafka, self.scores, start=dict(enumerate(start)))
            for message in batch
            if message.offset() < end[message.partition()]
        )

    def wait_for(self, messages: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (made := sum(self.ends())) < messages:
            if time.monotonic() > deadline:
                raise TimeoutError(self._failure(f"gave {made:,} of {messages:,} messages"))
            time.sleep(0.1)

    def cpu_seconds(self) -> list[float]:
        return list(map(cpu_seconds, self.processes))

    def peak_bytes(self) -> int:
        """The most resident memory that the first worker has had."""
        status = Path(f"/proc/{self.processes[0].pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])

    def _failure(self, what: str) -> str:
        return f"{' '.join(self.command)} {what}:\n{(self.folder / 'log').read_text()[-4000:]}"
