from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.engine.state import StateError
from ranwatch.simulator import Simulation, SimulationSettings
from tests.engine.building import cut, learning_engine, level_engine, records, streams

FIELDS = ["ts", "ms", "ues", "expected_ues", "score", "learning"]
engines = st.sampled_from([level_engine, learning_engine])
places = st.lists(st.integers(0, 10**6), max_size=30)


def drop(engine):
    return engine.drop_cells().incidents


def run(new_engine, batches, restart=False, end=Engine.finish):
    """Every output, for the whole stream. With `restart`, each batch meets a restored engine."""
    engine, statuses, scores, events, summaries = new_engine(), [], [], [], []
    for batch in batches:
        if restart:
            snapshot, engine = engine.snapshot(), new_engine()
            engine.restore(snapshot)
        received = engine.receive(batch)
        outcome = received.outcome
        statuses += received.arrived.status.tolist()
        scores.append([*astuple(outcome.scores), engine.regime_changes(outcome)])
        events += outcome.incidents
        summaries += map(
            repr,
            zip(
                outcome.summaries.cells,
                outcome.summaries.headers[FIELDS].tolist(),
                outcome.summaries.values.tolist(),
                strict=True,
            ),
        )
    events += end(engine)
    return (
        statuses,
        np.concatenate(scores, axis=1),
        sorted(events, key=lambda e: (e.id, e.event, e.ts)),
        summaries,
    )


@settings(max_examples=150)
@given(engines, streams(), places, st.booleans())
def test_no_way_of_cutting_a_stream_or_restarting_changes_a_result(engine, stream, places, restart):
    whole = run(engine, [records(stream)])
    parts = run(engine, map(records, cut(stream, places)), restart)
    assert parts[0] == whole[0]
    np.testing.assert_allclose(parts[1], whole[1], atol=1e-4)
    assert parts[2:] == whole[2:]


@settings(max_examples=20)
@given(engines, streams())
def test_a_record_at_a_time_is_the_same_as_all_at_once(engine, stream):
    whole = run(engine, [records(stream)])
    single = run(engine, [records([]), *(records([row]) for row in stream)])
    assert (single[0], *single[2:]) == (whole[0], *whole[2:])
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
    engine, scores, events = learning_engine(), {3: [], 7: []}, []
    for batch, sources in zip(cut(mixed, places), cut(numbers, places), strict=True):
        if restart:
            old, engine = engine, learning_engine()
            for number in (7, 3):
                engine.restore(old.snapshot(number), number)
        outcome = engine.receive(records(batch), sources).outcome
        cells = outcome.tracked.cell[outcome.tracked.accepted]
        for cell, energy in zip(cells, outcome.scores.energy, strict=True):
            scores[engine.tracker.cells.names[cell][0]].append(energy)
        events += outcome.events
    for number, stream in own.items():
        _, alone, incidents, _ = run(learning_engine, [records(stream)], end=drop)
        np.testing.assert_allclose(scores[number], alone[2], atol=1e-4)
        found = [event for source, event in events if source == number]
        found += engine.drop_cells(partition=number).incidents
        assert sorted(found, key=lambda e: (e.id, e.event, e.ts)) == incidents


@given(engines, streams())
def test_every_incident_that_opens_closes_once_and_not_before_it_opened(engine, stream):
    events = run(engine, [records(stream)])[2]
    assert all(event.since <= event.ts for event in events)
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
    _, whole, incidents, _ = run(new_engine, [stream])
    _, parts, again, _ = run(new_engine, cut(stream, places), restart=True)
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


@pytest.mark.parametrize("damage", [lambda array: array[:-1], lambda array: array.astype("f2")])
@pytest.mark.parametrize(
    "name", ["windows.raw", "regimes.cluster", "detection.cells", "incidents.open"]
)
def test_state_that_does_not_fit_is_refused_and_leaves_nothing_behind(name, damage):
    rows = [(20 * i, "c", ue, 5.0) for i in range(50) for ue in "12"]
    source, engine = level_engine(), level_engine()
    opened = source.process(records(rows)).incidents
    state = source.snapshot()
    with pytest.raises(StateError):
        engine.restore(state | {name: damage(state[name])})
    assert (len(engine.tracker.series), engine.incidents.open()) == (0, [])
    assert engine.process(records(rows)).incidents == opened != []
