"""A cell that stops reporting has one outage, which is the same as in a file."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.metrics.exporter import Metrics
from ranwatch.worker.keeping_up import KeepingUp
from ranwatch.worker.partition import Partition
from ranwatch.worker.scoring import Scoring
from tests.servers.process import eventually
from tests.worker.rig import is_outage, traffic, with_fast_clock

DAY = 86_400


def later(records, seconds):
    return replace(records, ts=records.ts + 1000 * seconds)


def outages(rig):
    return [event for event in rig.read("incidents") if is_outage(event)]


@pytest.mark.parametrize("last_second", [3, 7], ids=["healthy", "in an incident"])
def test_the_wall_clock_gives_a_files_outages_and_results_across_restarts(rig, last_second):
    rig.timeout = {"cell_timeout_seconds": 60}
    seconds = list(traffic(18))
    rig.send(seconds[:last_second])
    first = rig.worker(with_fast_clock(30), commit_seconds=3600)
    eventually(lambda: len(outages(rig)) == 4)
    assert first.total("open_incidents") == first.total("open_incidents", scope="outage") == 4
    assert first.total("incidents_total", scope="outage") == 4
    first.ready().stop()
    second = rig.worker(with_fast_clock(30))
    eventually(lambda: second.total("silent_seconds") > 4 * 150)
    second.kill()
    assert len(outages(rig)) == 4
    rig.send(later(records, 300) for records in seconds[last_second:])
    rig.worker()
    rig.assert_undisturbed()
    assert [event["reason"] for event in outages(rig)].count("recovered") == 4


def test_a_backlog_is_no_silence_after_a_tick_at_which_its_end_was_unknown():
    keeping_up = KeepingUp()
    ticks = [(100, 900), (200, -1001), (200, 900), (900, 950), (940, 990), (990, 990)]
    found = [keeping_up.check(0, position, end) for position, end in ticks]
    assert found == [False, False, False, True, False, True]


def test_silence_is_counted_on_through_stops_and_crashes(rig):
    rig.send(traffic(3))
    counted = 0
    for end in ("stop", "kill"):
        worker = rig.worker(with_fast_clock(100)).ready()
        eventually(lambda w=worker: w.total("silent_seconds", cell="c1"))
        assert worker.total("silent_seconds", cell="c1") >= counted
        eventually(lambda w=worker, c=counted: w.total("silent_seconds", cell="c1") > c + 400)
        counted = worker.total("silent_seconds", cell="c1") - 150  # a crash forgets the last of it
        getattr(worker, end)()
    last = rig.worker().ready()
    assert eventually(lambda: last.total("silent_seconds", cell="c1")) >= counted
    assert not outages(rig)


def test_an_outage_that_was_committed_and_never_sent_is_sent_by_the_next_worker(rig):
    rig.send(traffic(3))
    *launcher, code = with_fast_clock(1000)
    crash = (
        "import os; from ranwatch.worker.scoring import Scoring; Scoring.send_unsent = "
        "lambda self, partition: partition.unsent.incidents and os._exit(1); "
    )
    assert rig.worker([*launcher, crash + code]).process.wait(90) == 1
    assert not outages(rig)
    rig.worker(with_fast_clock(1000))
    eventually(lambda: len(outages(rig)) >= 4)
    assert sorted(event["cell"] for event in outages(rig)) == ["c1", "c2", "c3", "c4"]


@pytest.fixture
def watched():
    """One partition's scoring, with no Kafka."""
    engine = Engine(load_bundle(demo_bundle()))
    routing = SimpleNamespace(is_elsewhere=lambda cell, partition: False)
    scoring = Scoring(engine, None, Metrics("group", 0), False, {}, routing)
    partition = scoring.partitions[0] = Partition(0, 0)

    def wait(seconds):
        scoring.pass_time(partition, seconds)
        events, partition.unsent.incidents = partition.unsent.incidents, []
        return [(event.event, event.reason) for event in events if event.is_outage]

    return SimpleNamespace(engine=engine, wait=wait, partition=partition)


def test_a_cell_in_outage_is_dropped_after_seven_days(watched):
    for records in traffic(3, cells=1):
        watched.engine.process(records)
    assert watched.wait(59) == []
    assert watched.wait(2) == [("open", None)]
    assert not len(watched.engine.tracker.series)
    assert watched.wait(6.9 * DAY) == []
    assert watched.wait(0.1 * DAY) == [("close", "silent")]
    assert not len(watched.engine.tracker.cells) and [*watched.partition.dropped] == ["c1"]


def test_a_cell_whose_only_ue_has_left_is_dropped_with_no_outage(watched):
    for records in traffic(3, cells=1):
        watched.engine.process(records[np.flatnonzero(np.array(records.ue) == records.ue[0])][:50])
    assert watched.wait(61) == []
    assert not len(watched.engine.tracker.cells)


def test_a_cell_that_is_often_silent_is_kept_until_its_outage_is_due(watched):
    for lap in range(5):
        for records in traffic(3, cells=1):
            watched.engine.process(later(records, 600 * lap))
    assert watched.wait(61) == watched.wait(1000) == []
    assert watched.wait(200) == [("open", None)]
