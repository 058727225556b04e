from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.simulator import Simulation, SimulationSettings
from tests.engine.building import cut, level_engine, records, streams

places = st.lists(st.integers(0, 10**6), max_size=30)


def run(new_engine, batches, restart=False):
    """Every output, for the whole stream. With `restart`, each batch meets a restored engine."""
    engine, statuses, scores, events = new_engine(), [], [], []
    for batch in batches:
        if restart:
            snapshot, engine = engine.snapshot(), new_engine()
            engine.restore(snapshot)
        outcome = engine.process(batch)
        statuses += outcome.tracked.status.tolist()
        scores.append([*astuple(outcome.scores), engine.regime_changes(outcome)])
        events += outcome.incidents
    events += engine.drop_cells()
    return (
        statuses,
        np.concatenate(scores, axis=1),
        sorted(events, key=lambda e: (e.id, e.event, e.ts)),
    )


@settings(max_examples=150)
@given(streams(), places, st.booleans())
def test_no_way_of_cutting_a_stream_or_restarting_changes_a_result(stream, places, restart):
    whole = run(level_engine, [records(stream)])
    parts = run(level_engine, map(records, cut(stream, places)), restart)
    assert parts[0] == whole[0]
    np.testing.assert_allclose(parts[1], whole[1], atol=1e-4)
    assert parts[2] == whole[2]


@settings(max_examples=20)
@given(streams())
def test_a_record_at_a_time_is_the_same_as_all_at_once(stream):
    whole = run(level_engine, [records(stream)])
    single = run(level_engine, [records([]), *(records([row]) for row in stream)])
    assert (single[0], single[2]) == (whole[0], whole[2])
    np.testing.assert_allclose(single[1], whole[1], atol=1e-4)


@settings(max_examples=60)
@given(streams(), streams(), places, st.randoms(), st.booleans())
def test_partitions_that_share_an_engine_and_names_give_what_each_gives_alone(
    first, second, places, random, restart
):
    own = {3: first, 7: second}
    numbers = random.sample([3] * len(first) + [7] * len(second), len(first) + len(second))
    waiting = {number: iter(stream) for number, stream in own.items()}
    mixed = [next(waiting[number]) for number in numbers]
    engine, scores, events = level_engine(), {3: [], 7: []}, []
    for batch, sources in zip(cut(mixed, places), cut(numbers, places), strict=True):
        if restart:
            old, engine = engine, level_engine()
            for number in (7, 3):
                engine.restore(old.snapshot(number), number)
        outcome = engine.process(records(batch), sources)
        for row, energy in zip(outcome.tracked.accepted, outcome.scores.energy, strict=True):
            scores[sources[row]].append(energy)
        events += outcome.events
    for number, stream in own.items():
        _, alone, incidents = run(level_engine, [records(stream)])
        np.testing.assert_allclose(scores[number], alone[2], atol=1e-4)
        found = [event for source, event in events if source == number]
        found += engine.drop_cells(partition=number)
        assert sorted(found, key=lambda e: (e.id, e.event, e.ts)) == incidents


@given(streams())
def test_every_incident_that_opens_closes_once(stream):
    events = run(level_engine, [records(stream)])[2]
    assert sorted(e.id for e in events if e.event == "open") == [
        e.id for e in events if e.event == "close"
    ]


@pytest.fixture(scope="module")
def simulated():
    bundle = load_bundle(demo_bundle())
    (stream,) = Simulation(SimulationSettings(seconds=15, cells=1, ues=4, seed=3)).batches(10**6)
    return lambda: Engine(bundle), stream


@settings(max_examples=10)
@given(places)
def test_the_real_model_gives_the_same_results_in_any_batches(simulated, places):
    new_engine, stream = simulated
    _, whole, incidents = run(new_engine, [stream])
    _, parts, again = run(new_engine, cut(stream, places), restart=True)
    np.testing.assert_allclose(parts, whole, rtol=1e-3, atol=1e-3)
    assert [(e.id, e.ts) for e in again] == [(e.id, e.ts) for e in incidents] != []


def test_a_ue_is_scored_from_its_first_record_and_its_window_once_full(simulated):
    new_engine, stream = simulated
    engine = new_engine()
    first_ue = np.flatnonzero(np.array(stream.ue) == stream.ue[0])[:40]
    scores = engine.process(stream[first_ue]).scores
    assert np.isfinite([scores.score, scores.ae_error]).all()
    full = [index >= engine.manifest.window - 1 for index in range(40)]
    assert np.isfinite(scores.energy).tolist() == (scores.cluster >= 0).tolist() == full


def test_changes_of_regime_are_marked_once():
    rows = [(20 * i, "c", "u", level) for i, level in enumerate([0, 0, 0, 0, 0, 0.9, 0.9, 0])]
    engine = level_engine()
    changed = engine.regime_changes(engine.process(records(rows)))
    assert np.flatnonzero(changed).tolist() == [3, 5, 7]
