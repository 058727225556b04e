"""Faults of a three-broker cluster, and how long each stops the scoring."""

import json
import time
from collections import Counter, defaultdict
from contextlib import closing
from itertools import pairwise
from random import Random

from confluent_kafka import ElectionType
from confluent_kafka.admin import AdminClient, ConfigResource
from kafka import KafkaAdminClient, TopicPartition

from ranwatch.kafka.connection import admin_config, client_config, describe_cluster
from ranwatch.kafka.reader import read_topic
from ranwatch.kafka.topics import topic_configs
from ranwatch.settings import WorkerSettings
from tests.chaos.feed import CELLS, feeding, steadily
from tests.servers.cluster import Cluster
from tests.servers.process import eventually
from tests.worker.rig import Rig, answered

KINDS = [
    "freeze_broker",
    "freeze_coordinator",
    "freeze_controller",
    "lose_coordinator",
    "change_leaders",
    "rolling_restart",
]
_FENCING_SECONDS = 10  # until then a broker is missed by nobody, and some work may still go on


class ClusterFaults:
    def __init__(self, cluster, rig, random):
        self.cluster, self.rig, self.random = cluster, rig, random
        # With the default times, as a user runs them.
        names = "commit_seconds", "session_seconds", "cell_timeout_seconds"
        times = {name: getattr(WorkerSettings, name) for name in names}
        rig.timeout = {"cell_timeout_seconds": times["cell_timeout_seconds"]}  # for `score` too
        self.workers = [rig.worker(**times) for _ in range(2)]

    def coordinator(self):
        def ask():
            admin = AdminClient(client_config(self.rig.kafka))  # an old one remembers an old answer
            return admin.describe_consumer_groups([self.rig.name])[self.rig.name].result()

        return answered(ask).coordinator.id

    def partitions(self):
        topics = describe_cluster(self.rig.kafka).topics
        return {(name, n): it for name in topics for n, it in topics[name].partitions.items()}

    def freeze(self, id):
        """The workers must resume while it is still frozen."""
        with self.cluster.frozen(id):
            time.sleep(_FENCING_SECONDS)
            self.await_scoring()

    def freeze_broker(self):
        """One that has no other role."""
        others = self.cluster.nodes.keys() - {self.coordinator(), self.cluster.controller()}
        self.freeze(self.random.choice(sorted(others)))

    def freeze_coordinator(self):
        self.freeze(self.coordinator())

    def freeze_controller(self):
        """The worst case: it is the coordinator too, and only its successor can replace it."""
        while self.coordinator() != self.cluster.controller():
            self.change_leaders()
            self.await_scoring()
        self.freeze(self.cluster.controller())

    def lose_coordinator(self):
        node = self.cluster.nodes[self.coordinator()]
        node.kill()
        self.await_scoring()
        node.start()

    def change_leaders(self):
        """Moves the leader of every partition, and so the group's coordinator too."""
        orders = {
            TopicPartition(*place): sorted(
                it.replicas, key=lambda id, it=it: (id - it.leader - 1) % 3
            )
            for place, it in self.partitions().items()
        }
        with closing(KafkaAdminClient(**admin_config(self.rig.kafka))) as admin:
            admin.alter_partition_reassignments(orders)

        def moved():
            self.elect_preferred_leaders()
            return all(it.leader == orders[place][0] for place, it in self.partitions().items())

        eventually(moved, what="new leaders")

    def elect_preferred_leaders(self):
        answered(lambda: [self.rig.admin.elect_leaders(ElectionType.PREFERRED, None).result()])

    def rolling_restart(self):
        for node in self.cluster.nodes.values():
            node.stop()
            node.start()
            self.await_replicas()

    def await_replicas(self):
        def in_sync():
            return all(len(it.isrs) == 3 for it in self.partitions().values())

        eventually(in_sync, 120, "three replicas of every partition to be in sync")

    def await_scoring(self):
        """Until every cell has been scored, and a commit made, from now on."""

        def counts():
            found = Counter()
            for worker in self.workers:
                assert worker.process.poll() is None, worker.said
                for sample in worker.samples("records_total"):
                    found[sample.labels["cell"]] += sample.value
                found[worker] = worker.total("commits_total", result="done")
            return found

        before = counts()
        while len(counts() - before) < CELLS + len(self.workers):
            assert time.monotonic() < self.deadline, (
                f"scoring did not resume; see {self.rig.folder}"
            )
            time.sleep(1)

    def inflict(self, name):
        """Returns when it began and when all was well again, in epoch seconds."""
        start, self.deadline = time.time(), time.monotonic() + 150
        getattr(self, name)()
        self.await_replicas()
        self.elect_preferred_leaders()  # as Kafka does by itself, every five minutes
        self.await_scoring()
        end = time.time()
        time.sleep(1 + self.random.uniform(0, 4))  # the next fault meets the commits at any point
        return start, end


def plan(count, seed):
    """Every kind once, before any comes again."""
    random = Random(seed)
    return [name for _ in range(count) for name in random.sample(KINDS, len(KINDS))][:count]


def run(folder, names, seed, tell=print):
    """How the output differs from an undisturbed run's, and the stalls in seconds by fault."""
    with Cluster(folder / "kafka") as cluster, Rig(cluster.address, folder, partitions=6) as rig:
        _assert_replicated(rig)
        rig.configure(rig.kafka.scores_topic, "message.timestamp.type", "LogAppendTime")
        faults, spans = ClusterFaults(cluster, rig, Random(seed)), []
        with feeding(rig, seed, steadily):
            faults.inflict("await_scoring")
            for number, name in enumerate(names, 1):
                tell(f"{time.strftime('%X')} cluster fault {number}: {name.replace('_', ' ')}")
                spans.append(faults.inflict(name))
        rig.sender.flush()
        rig.drained()
        rig.close_incidents()
        assert not any("Fresh start" in worker.said for worker in rig.workers)
        assert not rig.read("dead-letter")
        stalls, gaps = defaultdict(list), _gaps(rig)
        for name, (start, end) in zip(names, spans, strict=True):
            stalls[name].append(max(b - a for a, b in gaps if start < b and a < end))
        return rig.compare(closed=True), stalls


def _assert_replicated(rig):
    topics = describe_cluster(rig.kafka).topics
    for name in topic_configs(rig.kafka):
        assert {len(it.replicas) for it in topics[name].partitions.values()} == {3}
        [config] = rig.admin.describe_configs([ConfigResource("topic", name)]).values()
        assert config.result()["min.insync.replicas"].value == "2"


def _gaps(rig):
    """Each pair of times, by the brokers' clock, between which some cell got no new result."""
    arrivals, newest = defaultdict(list), {}
    for batch in read_topic(rig.kafka, rig.kafka.scores_topic):
        for message in batch:
            cell, ts = message.key(), json.loads(message.value())["ts"]
            if ts > newest.get(cell, 0):
                newest[cell] = ts
                arrivals[cell].append(message.timestamp()[1] / 1000)
    return {pair for times in arrivals.values() for pair in pairwise(times)}
