import sys

from confluent_kafka import Message

from ranwatch.kafka.fetch_size import TRIAL_SECONDS, FetchTrial
from tests.servers.process import eventually
from tests.worker.rig import traffic

# Runs a worker for which any input is a fast feed, and which says when its fetches become large.
HURRIED = """
from ranwatch.cli import main
from ranwatch.kafka import fetch_size
from ranwatch.worker.fetching import Fetching
fetch_size.TRIAL_SECONDS, fetch_size._FAST_FEED = 0.2, 0
def choose(self, sound=Fetching._choose_fetch_size):
    sound(self)
    if self._reader is not self._client:
        print("Large fetches", flush=True)
Fetching._choose_fetch_size = choose
main()
"""


def test_only_a_fast_feed_or_a_lag_calls_for_large_fetches():
    trial = FetchTrial(0)
    trial.note([Message(value=bytes(200))] * 10_000, 1)
    assert not trial.needs_large_fetches(lag=0) and trial.needs_large_fetches(lag=10_000)
    trial.note([Message(value=bytes(2000))] * 2000, 2)
    assert trial.needs_large_fetches(lag=0)


def test_input_that_expands_starts_the_trial_again():
    trial = FetchTrial(0)
    assert trial.is_over(TRIAL_SECONDS)
    trial.note([Message(value=b" " * 2**20)] * 20, TRIAL_SECONDS - 1)
    assert not trial.is_over(TRIAL_SECONDS)


def test_nothing_is_lost_or_repeated_when_the_fetch_size_changes_or_changes_back(rig):
    seconds = list(traffic(12))
    first = rig.worker([sys.executable, "-c", HURRIED]).ready()
    rig.send(seconds[:3])
    first.says("Large fetches")
    rig.send(seconds[3:6])
    second = rig.worker().ready()
    second.stop()
    eventually(lambda: len(first.partitions()) == 3)
    changes = first.said.count("Large fetches")
    rig.send(seconds[6:9])
    first.says("Large fetches", max(changes, 2))
    rig.send(seconds[9:])
    rig.assert_undisturbed()
    assert rig.compare()[0].repeated == 0
    eventually(lambda: first.total("lag_messages") == 0)
    first.stop()
