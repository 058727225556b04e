"""Apache Kafka, as one KRaft node. `python -m tests.servers.kafka` runs it for a person."""

import contextlib
import hashlib
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers.process import DOWNLOADS, Server, free_port, is_free, program, unavailable

POM = Path(__file__).with_name("pom.xml")
JVM = [
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # starts in half the time
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
]


def jars():
    """The folder of Kafka's jars, which Maven fetches the first time."""
    folder = DOWNLOADS / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    if not folder.exists():
        maven = program("mvn", install="apt-get install maven")
        print("Fetching Apache Kafka with Maven", file=sys.stderr)
        DOWNLOADS.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            command = [maven, "-B", "-q", "-f", POM, goal, f"-DoutputDirectory={scratch}/jars"]
            fetch = subprocess.run(command, capture_output=True, text=True)
            if fetch.returncode:
                unavailable(f"Maven could not fetch Apache Kafka:\n{fetch.stdout[-2000:]}")
            with contextlib.suppress(OSError):  # another run got there first
                Path(scratch, "jars").rename(folder)
    return folder


def java(*plugins):
    """The start of a command line that runs one of Kafka's classes."""
    runtime = program("java", install="apt-get install default-jre-headless")
    return [runtime, *JVM, "-cp", ":".join([f"{jars()}/*", *map(str, plugins)])]


class Kafka(Server):
    """`protocol` is that of `address`, whose listener is named CLIENT. The node talks to itself
    in plaintext on other ports. `properties` add to the server's, or replace them, and are read
    at each start. `storage_arguments` go to `kafka-storage format`, as `--add-scram` does."""

    ready_line = "Kafka Server started"
    plugins = ()  # folders of further classes

    def __init__(
        self, folder, properties=None, storage_arguments=(), protocol="PLAINTEXT", port=None
    ):
        super().__init__(folder)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.storage_arguments = storage_arguments
        self.controller = controller = f"127.0.0.1:{free_port()}"
        listeners = f"CLIENT://{self.address},INTERNAL://127.0.0.1:{free_port()}"
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "INTERNAL",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                f"CLIENT:{protocol},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 8 * 2**20,
            # After a kill, the node may register again only once its old session has run out.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
        } | (properties or {})

    def command(self):
        runtime = java(*self.plugins)
        file = self.folder / "server.properties"
        file.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        if not (self.folder / "data" / "meta.properties").exists():
            storage = ["format", "-t", "cmFud2F0Y2gtYnJva2VyMQ", "-c", file]
            command = [*runtime, "kafka.tools.StorageTool", *storage, *self.storage_arguments]
            formatting = subprocess.run(command, capture_output=True, text=True)
            if formatting.returncode:
                raise RuntimeError(
                    f"Kafka, which needs Java 17 or later, could not format its storage:\n"
                    f"{formatting.stdout}{formatting.stderr}"
                )
        return [*runtime, "kafka.Kafka", file]


def main(port=9092):
    if not is_free(port):
        sys.exit(f"Port {port} is taken. Is a broker running already?")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="ranwatch-kafka-") as folder,
        Kafka(folder, port=port) as kafka,
    ):
        print(
            f"Apache Kafka is at {kafka.address}. Ctrl-C stops it and drops its data.", flush=True
        )
        kafka.process.wait()
        sys.exit(f"Kafka stopped:\n{kafka.log.read_text()[-4000:]}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
