from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch import actions
from ranwatch.errors import RanwatchError
from ranwatch.events import Blame, Incident
from ranwatch.records import SUSPECT
from ranwatch.retrain_settings import FirstModelSettings
from ranwatch.tools.retrain import sample_file
from ranwatch.tools.retrain.candidate import NotEnoughData, plan
from ranwatch.tools.retrain.exclusions import IncidentSpan, mark
from ranwatch.tools.retrain.schedule import Attempt, before_first
from tests.tools.retrain.feeds import DAY, HOUR, START, WALL, Sampler, steady

FROZEN = Path(__file__).with_name("sample-1.npz")


def everything(sampler):
    [records] = sampler.dataset().batches(10**9)
    return records


def test_an_hourly_feed_is_kept_whole_for_four_weeks_and_no_longer():
    sampler = Sampler()
    for day in range(40):
        sampler.take(steady(range(24 * day, 24 * day + 24), HOUR)).sample.trim(WALL)
    steps = np.unique(everything(sampler).values[:, 0])
    assert steps[-1] == 40 * 24 - 1 and (np.diff(steps) == 1).all()
    assert 28 * 24 <= len(steps) <= 28.5 * 24
    assert len(sampler.sample) == 4 * len(steps)


def test_a_fast_feed_gives_a_bounded_sample_that_is_fair_and_has_whole_windows():
    sampler, cells = Sampler(most_bytes=3e6, window=28), tuple("abcd")
    for start in range(0, 90_000, 3000):  # half an hour
        sampler.take(steady(range(start, start + 3000), 20, cells))
        assert sampler.sample.bytes <= 3e6
    records, data = everything(sampler), sampler.dataset()
    assert sampler.sample.bytes > 2e6 and len(records) < sampler.sample.header.seen / 10
    for shares in (
        np.bincount(records.values[:, 0].astype(int) // 30_000),
        np.unique(records.cell, return_counts=True)[1],
    ):
        assert np.abs(shares / shares.mean() - 1).max() < 0.35
    assert data.full_windows(28) > 0.95 * len(records)
    at_once = np.unique(records.ts * 10 + records.values[:, 1] // 2, return_counts=True)[1]
    assert (at_once == 2).all()  # both UEs of a cell, or neither


def test_a_daily_feed_is_kept_for_long_enough_to_train_on():
    sampler = Sampler().take(steady(range(300), DAY, ["a"], [None]))
    sampler.sample.trim(WALL)
    assert 250 <= len(sampler.sample) < 300
    assert plan(sampler.dataset(), None, FirstModelSettings(), 1).settings.window == 28


@pytest.mark.parametrize("wild", [0, START + 10_000 * DAY])
def test_a_wrong_clock_does_not_empty_the_sample(wild):
    wall = (START + 2 * DAY) / 1000
    sampler, stray = Sampler().take(steady(range(48), HOUR), wall), steady(range(100), HOUR)
    sampler.take(replace(stray, ts=stray.ts * 0 + wild), wall).sample.trim(wall)
    assert np.isin(START + HOUR * np.arange(48), sampler.sample.arrays()[0]["ts"]).all()
    sampler.sample.trim(wall + 29 * DAY / 1000)
    assert len(sampler.sample) == 0 and sampler.sample.header.cells == []


@settings(max_examples=25)
@given(st.permutations(range(72)), st.integers(1, 72))
def test_late_split_and_repeated_records_give_the_same_dataset(order, size):
    whole = steady(range(6), 1000)
    parts = whole[np.tile(np.arange(24), 3)]
    parts.values[:24, 0] = parts.values[24:, 1] = np.nan
    sampler = Sampler()
    for start in range(0, 72, size):
        sampler.take(parts[np.array(order[start : start + size])])
    found = everything(sampler)
    assert (np.diff(found.ts) >= 0).all()
    assert sorted(found.values.tolist()) == whole.values.tolist()
    assert len(set(zip(found.cell, found.ue, found.values[:, 1], strict=True))) == 4


def left_out(sampler, incidents=None, given=()):
    """By the series' position, the steps that training skips."""
    mark(sampler.sample, sampler.pseudonyms, incidents or {}, given, HOUR)
    records = everything(sampler)
    step, series = records.values[records.label == SUSPECT].astype(int).T
    return {it: step[series == it].tolist() for it in set(series.tolist())}


def at(step):
    return START + step * HOUR


def test_incidents_and_maintenance_are_left_out_and_stay_so():
    sampler = Sampler().take(steady(range(48), HOUR))
    incidents = {
        "1": IncidentSpan("a", None, at(10), at(12)),
        "2": IncidentSpan("b", "001010987654321", at(20), at(20)),
        "3": IncidentSpan("b", "a UE that was never sampled", at(0), at(47)),
    }
    [planned] = actions.maintenance(["b"], 1.5 * HOUR, start=at(30))
    expected = {0: [9, 10, 11, 12], 1: [9, 10, 11, 12], 2: [30, 31], 3: [19, 20, 30, 31]}
    assert left_out(sampler, incidents, [planned]) == left_out(sampler) == expected


def test_maintenance_by_the_wall_clock_goes_by_when_the_records_were_sent():
    [now] = actions.maintenance(["a"], HOUR)
    sampler = Sampler().take(steady(range(3), HOUR), sent=now.ts - 1)
    sampler.take(steady([3], HOUR), sent=now.ts + 5).take(steady([4], HOUR), sent=now.span[1])
    assert left_out(sampler, given=[now]) == {0: [3], 1: [3]}


def test_after_an_accept_the_new_level_is_normal_and_the_old_one_is_not():
    sampler, spans = (
        Sampler().take(steady(range(48), HOUR)),
        {"1": IncidentSpan("a", None, at(5), at(47))},
    )
    incident = Incident(
        **{"id": "1", "event": "open", "ts": at(5), "since": at(5), "cell": "a", "ue": None},
        **{"severity": "major", "score": 2, "ues": 2, "kpis": [Blame("x", 1, 2)], "model": "m"},
    )
    assert left_out(sampler, spans)[0] == list(range(4, 48))
    accept = actions.accept(incident)
    assert left_out(sampler, spans, [accept])[0] == list(range(5))
    assert left_out(sampler, spans, [accept, actions.undo(accept)])[0] == list(range(4, 48))


@pytest.mark.parametrize(("period", "steps", "more"), [(HOUR, 24, "24h"), (20, 1000, "40s")])
def test_too_little_data_says_how_much_more_and_that_much_is_enough(period, steps, more):
    sampler = Sampler().take(steady(range(steps), period))
    with pytest.raises(NotEnoughData, match=f"about {more} more") as lack:
        plan(sampler.dataset(), None, FirstModelSettings(), 1)
    sampler.take(steady(range(steps, steps + round(lack.value.more_ms / period)), period))
    assert plan(sampler.dataset(), None, FirstModelSettings(), 1).settings.window == 28


def test_the_first_window_is_shorter_if_no_ue_stays_for_long():
    sampler = Sampler()
    for visit in range(20):
        sampler.take(steady(range(10 * visit, 10 * visit + 10), HOUR, ues=[f"u{visit}"]))
    assert plan(sampler.dataset(), None, FirstModelSettings(), 1).settings.window == 8


def test_the_held_out_records_are_the_newest_and_none_is_trained_on():
    training, held_out = Sampler().take(steady(range(240), HOUR)).dataset().split()
    assert training.rows["ts"].max() < held_out.rows["ts"].min() == at(239 - 48)
    assert training.records + held_out.records == 960


def test_training_is_due_by_either_clock_or_by_growth_but_never_without_new_data():
    last = Attempt(result="replaced", at=WALL, seen=1000, feed_ts=START)

    def is_due(hours=0, feed_hours=0, seen=1001, last=last, has_model=True):
        return last.next_is_due(DAY, WALL + 3600 * hours, at(feed_hours), seen, has_model)

    assert is_due(hours=24) and is_due(feed_hours=24) and is_due(seen=4000)
    assert not (is_due(23, 23, 3999) or is_due(hours=99, seen=1000))
    by_hand = before_first(WALL, trained_records=50_000)
    assert is_due(last=by_hand, has_model=False) and not is_due(last=by_hand)
    assert is_due(last=by_hand, seen=50_000) and is_due(24, last=by_hand)


def test_a_sample_of_format_1_still_opens():
    """The file is frozen. A new format gets a new one beside it."""
    saved, rows, values = sample_file.read(FROZEN)
    sampler = Sampler()
    sampler.sample.restore(saved.header, rows, values)
    found, sent = everything(sampler), steady(range(6), HOUR)
    assert (found.cell, found.ue) == (sent.cell, list("1234") * 6)
    assert (found.ts == sent.ts).all() and (found.values == sent.values).all()
    assert (found.label[found.ts == at(5)] == SUSPECT).sum() == 2
    assert (saved.offsets, saved.bookmarks[0]) == ({0: 24}, (0, 20, 0, at(5), "a", 1))


@settings(max_examples=60)
@given(st.data())
def test_a_damaged_sample_is_refused_or_reads_the_same(tmp_path_factory, data):
    content, path = bytearray(FROZEN.read_bytes()), tmp_path_factory.getbasetemp() / "damaged.npz"
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content[:place] if data.draw(st.booleans()) else content)
    try:
        saved, rows, values = sample_file.read(path)
    except sample_file.DamagedSample:
        return
    sound = sample_file.read(FROZEN)
    assert saved == sound[0] and (rows == sound[1]).all() and (values == sound[2]).all()


def test_a_sample_of_a_later_format_is_not_written_over(tmp_path):
    np.savez(path := tmp_path / "sample.npz", version=2)
    with pytest.raises(RanwatchError, match="Upgrade ranwatch") as error:
        sample_file.read(path)
    assert not isinstance(error.value, sample_file.DamagedSample)
