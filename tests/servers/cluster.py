"""Apache Kafka as three nodes on loopback, each both broker and controller."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.servers.kafka import Kafka

# Where the single node departs from Kafka's defaults to be quick, a cluster keeps the defaults:
# they decide how long a fault lasts.
_STOCK = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "broker.session.timeout.ms": 9000,
    "broker.heartbeat.interval.ms": 2000,
    "group.initial.rebalance.delay.ms": 3000,
}


class Cluster:
    """A context manager. `nodes` has each node by its id."""

    def __init__(self, folder):
        self.nodes = {id: Kafka(folder / f"node-{id}", _STOCK) for id in (1, 2, 3)}
        voters = ",".join(f"{id}@{node.controller}" for id, node in self.nodes.items())
        for id, node in self.nodes.items():
            node.properties |= {"node.id": id, "controller.quorum.voters": voters}
        self.address = ",".join(node.address for node in self.nodes.values())

    def start(self):
        """All at once, since none is ready before it has a quorum."""
        with ThreadPoolExecutor(len(self.nodes)) as pool:
            list(pool.map(Kafka.start, self.nodes.values()))

    def kill(self):
        for node in self.nodes.values():
            if node.process:
                node.kill()

    def controller(self):
        """The id of the active one."""
        state = self.nodes[1].folder / "data" / "__cluster_metadata-0" / "quorum-state"
        return json.loads(state.read_text())["leaderId"]

    @contextmanager
    def frozen(self, id):
        """The node keeps its connections open, and answers nothing."""
        self.nodes[id].process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.nodes[id].process.send_signal(signal.SIGCONT)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
