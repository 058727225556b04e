"""Training keeps what is healthy, and leaves out the faults that nobody labelled."""

import numpy as np
import pytest

from benchmarks.week import openings, training_days
from ranwatch.bundle.store import load_bundle
from ranwatch.records import SUSPECT
from ranwatch.simulator import Simulation, SimulationSettings
from ranwatch.training_settings import TrainingSettings
from ranwatch_training import train
from ranwatch_training.pipeline import prepare
from ranwatch_training.sampling import placed
from tests.training.captures import Unlabelled, capture, noise

FAULT_S = 600


def left_out(source):
    inputs = prepare(source, TrainingSettings()).inputs
    return np.concatenate([label == SUSPECT for _, label, _ in placed(inputs)])


def day_with_fault(kind, period, day, hours, strength=0.7):
    """One cell, with ten minutes of a fault from 14:00. The simulator has no option for that."""
    settings = SimulationSettings(
        3600 * hours, cells=1, ues=6, period=period, start=f"2026-03-{day}T00:00:00", daily=True
    )
    simulation = Simulation(settings)
    plan, timeline = simulation._plan, simulation._timeline
    start = timeline.first + round(14 * 3600 * timeline.steps_per_second)
    end = start + round(FAULT_S * timeline.steps_per_second)
    strike = plan._plan_fault(kind, 0, start, end, strength, np.random.default_rng(0))
    assert strike.fault.whole_cell
    plan.round = lambda number: [strike] * (number == start // plan.every)
    return simulation


def pages_of_the_next_fault(training, kind, period, folder, strength=0.7):
    train(Unlabelled(training), folder, TrainingSettings(epochs=1))
    following = day_with_fault(kind, period, 25, 14.25, strength)
    [fault] = following.faults
    opened = openings(load_bundle(folder), following)
    return [it for it in opened if it.ue is None and fault.start_ts <= it.ts < fault.end_ts]


@pytest.mark.parametrize(("period", "seed"), [("1min", 0), ("1min", 1), ("10s", 2), ("15min", 3)])
def test_a_healthy_day_of_unlike_cells_loses_next_to_nothing(period, seed):
    assert left_out(Unlabelled(training_days(period, seed))).mean() < 0.005


def test_a_record_that_is_labelled_normal_is_never_left_out():
    values, row = noise(6000), np.arange(6000)
    values[1000:1200, 0] += 40
    vouched = (row >= 1050) & (row < 1100)
    out = left_out(capture(values, np.where(vouched, 0, np.nan)))
    assert out[1000:1200].tolist() == (~vouched[1000:1200]).tolist()
    assert not left_out(capture(values, np.zeros(6000))).any()


@pytest.mark.parametrize("kind", ["power_loss", "interference", "transport_delay", "sleeping_cell"])
def test_ten_minutes_of_a_fault_in_the_training_day_do_not_hide_the_next(kind, tmp_path):
    training = day_with_fault(kind, "10s", 24, 24)
    assert pages_of_the_next_fault(training, kind, "10s", tmp_path)
