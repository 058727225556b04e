"""Actions from the command line, through real Kafka, to a worker that is killed."""

import json
import time

import numpy as np
import pytest
from typer.testing import CliRunner

from ranwatch import actions
from ranwatch.cli import build
from ranwatch.errors import RanwatchError
from ranwatch.kafka.action_log import read_actions, write_actions
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from tests.servers.process import eventually
from tests.worker.comparison import differences, result_key
from tests.worker.rig import flags, is_outage, with_fast_clock


def seconds(count, weak_from=2):
    """One cell, a second at a time, which loses 25 dB for good."""
    start = None
    for records in Simulation(SimulationSettings(count, 1, 4, faults=False)).batches():
        start = start or records.ts[0]
        second = (records.ts - start) // 1000
        records.values[second >= weak_from, KPIS.index("rsrp")] -= 25
        yield from (records[np.flatnonzero(second == s)] for s in np.unique(second))


def command(rig, *words):
    arguments = [*map(str, words), *flags(**rig.place)]
    return CliRunner().invoke(build(), arguments, catch_exceptions=False).output


def of_cell(rig):
    """The events of cells, each once. Any repeat must be the same."""
    events = {json.dumps(event): event for event in rig.read("incidents") if event["ue"] is None}
    return list(events.values())


def story(rig):
    return [event["reason"] or event["event"] for event in of_cell(rig)]


def assert_repeated_alike(rig, feed):
    scores = rig.read("scores")
    found = differences(scores, scores, result_key)
    assert (found.expected, found.wrong) == (sum(map(len, feed)), []) and found.repeated


def test_an_accept_holds_through_a_kill_and_a_fresh_start_until_it_is_undone(rig):
    feed = list(seconds(24))
    rig.send(feed[:5])
    worker = rig.worker(commit_seconds=3600)  # so only an action is committed
    (page,) = eventually(lambda: of_cell(rig), 90)
    assert page["id"][:8] in command(rig, "incidents", "--since", "2020-01-01")
    rig.sender.send(rig.kafka.control_topic, ["a", "b"], [b"\xff", b'{"kind": "accept"}'])
    rig.sender.flush()
    command(rig, "acknowledge", page["id"], "--note", "[red]an upgrade")
    undo = command(rig, "accept", page["id"][:8]).split("ranwatch ")[-1].split()
    eventually(lambda: story(rig) == ["open", "accepted"])
    assert "[red]an upgrade" in command(rig, "incidents", page["id"])
    with pytest.raises(RanwatchError, match="accepted already"):
        command(rig, "accept", page["id"])

    rig.send(feed[5:10])
    eventually(lambda: len(rig.read("scores")) == sum(map(len, feed[:10])))
    worker.process.kill()
    worker = rig.worker()
    rig.drained()
    assert_repeated_alike(rig, feed[:10])
    worker.stop()

    rig.delete_records(rig.kafka.checkpoints_topic)
    rig.send(feed[10:18])
    rig.worker().says("Fresh start")
    rig.drained()
    assert (story(rig), rig.unclosed()) == (["open", "accepted"], set())

    command(rig, *undo)
    rig.send(feed[18:])
    eventually(lambda: story(rig) == ["open", "accepted", "open"])
    assert "undone 20" in command(rig, "actions")


def test_an_accept_that_is_given_after_a_crash_waits_until_the_output_has_been_repeated(rig):
    feed = list(seconds(9))
    worker = rig.worker(commit_seconds=3600).ready()
    rig.send(feed[:5])
    eventually(lambda: len(rig.read("scores")) == sum(map(len, feed[:5])) and of_cell(rig), 90)
    worker.process.kill()
    command(rig, "accept", of_cell(rig)[0]["id"])
    rig.send(feed[5:])
    rig.worker()
    rig.drained()
    assert_repeated_alike(rig, feed)
    assert (story(rig), rig.unclosed()) == (["open", "accepted"], set())


def test_maintenance_covers_the_backlog_that_was_sent_in_it_and_no_more(rig):
    feed = list(seconds(12))
    cell = feed[0].cell[0]
    rig.send(feed[:4])
    time.sleep(0.01)
    [action] = actions.maintenance([cell], 3_600_000)
    write_actions(rig.kafka, [action])
    rig.send(feed[4:8])
    time.sleep(0.01)
    write_actions(rig.kafka, [actions.undo(action)])
    rig.send(feed[8:])
    rig.worker()
    rig.drained()
    assert story(rig) == ["open", "maintenance", "open"]
    _, close, again = of_cell(rig)
    assert close["ts"] == feed[3].ts.max()
    assert feed[8].ts.min() <= again["since"] <= feed[9].ts.max()


def test_a_cell_may_be_silent_in_maintenance_and_has_an_outage_after_it(rig):
    feed = list(seconds(4, weak_from=9))
    cell = feed[0].cell[0]
    rig.send(feed)
    worker = rig.worker(with_fast_clock(30), cell_timeout_seconds=60)
    eventually(lambda: story(rig) == ["open"], 90)
    with pytest.raises(RanwatchError, match=f"No cell named 'x{cell}'.*Similar names: '{cell}'"):
        command(rig, "maintenance", cell, f"x{cell}", "--for", "2h")
    assert read_actions(rig.kafka) == []

    command(rig, "maintenance", cell, "--for", "8s")
    eventually(lambda: story(rig) == ["open", "maintenance"])
    assert worker.total("in_maintenance") == 1 and worker.total("silence_limit_seconds") == np.inf
    worker.process.kill()
    worker = rig.worker(with_fast_clock(30), cell_timeout_seconds=60)
    eventually(lambda: story(rig) == ["open", "maintenance", "open"], 90)
    assert actions.in_force(read_actions(rig.kafka)) == []
    assert is_outage(of_cell(rig)[-1]) and worker.total("in_maintenance") == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["accept", "0123abcd"], "no incident with the id '0123abcd'"),
        (["incidents", "0123abcd"], "no incident with the id"),
        (["undo", "0123abcd"], "no action with the id"),
        (["accept", "0123abcd", "--level", "--time-of-day"], "not both"),
        (["maintenance", "c", "--for", "2 weeks"], '--for "2 weeks" is not a duration'),
        (["maintenance", "c", "--for", "2h", "--start", "noon"], '--start "noon" is not a time'),
    ],
)
def test_a_mistake_is_named(rig, words, message):
    with pytest.raises(RanwatchError, match=message):
        command(rig, *words)
