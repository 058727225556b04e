import numpy as np
import pytest

from ranwatch.simulator import KPIS
from ranwatch_training.evaluation.planting import Planted
from tests.training.captures import simulation

CLEAN = simulation(seconds=40, cells=5, seed=5, faults=False)


def second_half(position):
    return position >= CLEAN.records // 2


def joined(source, name, *size):
    return np.concatenate([getattr(batch, name) for batch in source.batches(*size)])


@pytest.fixture(scope="module")
def planted(bundle):
    return Planted(CLEAN, bundle.manifest, second_half, seed=0)


def test_exactly_the_records_labelled_as_faults_change_and_only_for_the_worse(planted):
    change, label = joined(planted, "values") - joined(CLEAN, "values"), joined(planted, "label")
    assert ((change != 0).any(axis=1) == (label == 1)).all()
    assert np.isnan(label[: CLEAN.records // 2]).all()
    assert 0.05 < np.nanmean(label) < 0.15
    by_kpi = dict(zip(KPIS, change.T, strict=True))
    assert by_kpi["sinr"].min() < 0 == by_kpi["sinr"].max()
    assert by_kpi["bler"].max() > 0 == by_kpi["bler"].min()
    assert not by_kpi["prbs"].any()  # one UE's load is never a fault


def test_a_fault_lasts_and_the_windows_that_still_hold_it_are_not_counted(planted):
    label, ue = joined(planted, "label"), joined(planted, "ue")
    lengths = []
    for name in set(ue):
        own = label[ue == name]
        faulty = np.flatnonzero(own == 1)
        assert not any((own[row : row + 28] == 0).any() for row in faulty)
        lengths += [len(run) for run in np.split(faulty, np.flatnonzero(np.diff(faulty) > 1) + 1)]
    assert max(lengths) == planted.length >= 8


def test_every_pass_is_the_same(planted):
    assert np.array_equal(joined(planted, "values"), joined(planted, "values", 777))
