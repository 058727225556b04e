"""The faults, and a run of them."""

import time
from random import Random

from tests.chaos import disorder
from tests.chaos.feed import feeding, in_every_way
from tests.servers.kafka import Kafka
from tests.servers.process import eventually
from tests.worker.rig import Rig

_SESSION_SECONDS = 3
# The share of each fault in a long run.
WEIGHTS = {
    "kill_worker": 38,
    "stop_worker": 8,
    "three_workers": 12,
    "one_worker": 12,
    "pause_worker": 12,
    "refuse_writes": 7,
    "restart_broker": 5,
    "kill_broker": 5,
    "lose_broker": 1,
}


class Faults:
    def __init__(self, broker, rig, random):
        self.broker, self.rig, self.random = broker, rig, random
        # Shorter than the broker's longest absence, which must not count as the cells' silence.
        rig.timeout = {"cell_timeout_seconds": 45}
        self.live = []
        self.add_worker()

    def add_worker(self):
        """Some workers commit all the time, and some leave much to repeat."""
        often = self.random.choice([0.1, 0.1, 1, 5])
        self.live.append(self.rig.worker(commit_seconds=often, session_seconds=_SESSION_SECONDS))

    def pick(self):
        return self.live.pop(self.random.randrange(len(self.live)))

    def kill_worker(self):
        self.pick().kill()
        self.add_worker()

    def stop_worker(self):
        self.pick().stop()
        self.add_worker()

    def three_workers(self):
        if len(self.live) == 3:
            self.one_worker()
        while len(self.live) < 3:
            self.add_worker()

    def one_worker(self):
        if len(self.live) == 1:
            self.add_worker()
            self.live[-1].ready()
        while len(self.live) > 1:
            worker = self.pick()
            self.random.choice([worker.stop, worker.kill])()

    def pause_worker(self):
        worker = self.random.choice(self.live)
        worker.pause()
        time.sleep(_SESSION_SECONDS + self.random.uniform(0.5, 3))
        worker.resume()

    def refuse_writes(self):
        topic = f"{self.rig.name}.{self.random.choice(['scores', 'incidents', 'checkpoints'])}"
        self.rig.configure(topic, "max.message.bytes", 100)
        eventually(lambda: any(worker.process.poll() for worker in self.live), 120, "a refusal")
        self.rig.configure(topic, "max.message.bytes", 2**20)
        # The rest may have been refused too, and not know it yet.
        workers, self.live = self.live, []
        for worker in workers:
            worker.kill()
        assert any(f"did not accept a message for topic {topic}" in w.said for w in workers)
        self.add_worker()

    def restart_broker(self):
        self.broker.stop()
        self.broker.start()

    def kill_broker(self):
        self.broker.kill()
        self.broker.start()

    def lose_broker(self):
        self.broker.kill()
        time.sleep(60)
        self.broker.start()

    def wait_until_stable(self):
        """Mostly waits for work to resume. At other times the next fault meets the recovery."""
        if self.random.random() < 0.7:
            topic = self.rig.kafka.scores_topic
            before = sum(self.rig.ends(topic))
            eventually(lambda: sum(self.rig.ends(topic)) > before, 180, "work to resume")
        time.sleep(self.random.uniform(0, 1.5))
        for worker in self.live:
            assert worker.process.poll() is None, worker.said


def plan(count, seed):
    names = [name for name, weight in WEIGHTS.items() for _ in range(weight)]
    return Random(seed).sample(names * (1 + (count - 1) // len(names)), count)


def run(folder, names, seed, tell=print, in_disorder=False):
    """How the results, the incidents and the summaries differ from an undisturbed run's."""
    with Kafka(folder / "kafka") as broker, Rig(broker.address, folder, partitions=4) as rig:
        faults = Faults(broker, rig, Random(seed))
        with feeding(rig, seed, disorder.in_disorder if in_disorder else in_every_way):
            for number, name in enumerate(names, 1):
                faults.wait_until_stable()
                tell(f"{time.strftime('%X')} fault {number}: {name.replace('_', ' ')}")
                getattr(faults, name)()
            faults.wait_until_stable()
        if in_disorder:  # the last worker's clock is fast, so it would not wait for a late part
            rig.scored_all()
        rig.close_incidents()
        assert not any("Fresh start" in worker.said for worker in rig.workers)
        assert not (letters := rig.read("dead-letter")), letters[:3]
        return disorder.compare(rig) if in_disorder else rig.compare(closed=True)
