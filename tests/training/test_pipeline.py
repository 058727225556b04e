"""Training on awkward captures gives a sound model, or says what is lacking."""

import sys

import numpy as np
import pytest

from ranwatch import training_extra
from ranwatch.bundle.store import load_bundle
from ranwatch.capture import open_capture
from ranwatch.errors import TrainingError
from ranwatch.training_settings import TrainingSettings
from tests.training.captures import capture, noise, output


@pytest.fixture
def trained(tmp_path):
    def train(source, **settings):
        training_extra.train(source, tmp_path, TrainingSettings(**{"epochs": 2} | settings))
        return load_bundle(tmp_path)

    return train


def constant(values):
    values[:, 1], values[:, 2] = 7, 0


def duplicated(values):
    values[:, 1] = values[:, 2] = values[:, 0]


def heavy_tailed(values):
    values[:, 1] = np.exp(1.5 * values[:, 1])


def mostly_missing(values):
    values[:, 1], values[values[:, 3] < 12, 2] = np.nan, np.nan


def wild(values):
    # One falls among the fitted windows and one among the held-out.
    values[len(values) * np.array([3, 25]) // 400, [0, 1]] = 1e30, -np.inf
    values[len(values) * 26 // 400, 0] = 1e9


def assert_sound(bundle, fresh):
    assert (output(bundle, capture(fresh)) >= 1).mean() < 0.02
    fresh[100:, 0] += 30
    assert (output(bundle, capture(fresh))[105:] >= 1).all()


@pytest.mark.parametrize("rows", [300, 4000])
@pytest.mark.parametrize("spoil", [constant, duplicated, heavy_tailed, mostly_missing, wild])
def test_awkward_kpis_give_a_sound_model(trained, spoil, rows):
    values, fresh = noise(rows), noise(1000, seed=1)
    spoil(values)
    if spoil is not wild:
        spoil(fresh)
    assert_sound(trained(capture(values)), fresh)


def test_one_implausible_value_in_training_hides_no_later_fault(trained):
    values, fresh = noise(4000), noise(500, seed=1)
    values[1333, 0] = 2**32 - 1
    fresh[100:, 0] += 100
    bundle = trained(capture(values), kpi_kind=["k0=delay", "k1=quality", "k2=quality"])
    assert (output(bundle, capture(fresh))[105:] >= 1).all()


@pytest.mark.parametrize(
    ("kpis", "settings"),
    [(1, {"window": 2, "regimes": 1}), (2, {"window": 100, "reservoir": 1}), (60, {"regimes": 32})],
)
def test_settings_at_their_edges_give_a_sound_model(trained, kpis, settings):
    assert_sound(trained(capture(noise(3000, kpis)), **settings), noise(500, kpis, seed=1))


def test_a_kpi_that_was_constant_is_a_setting_if_its_kind_is_unknown(trained):
    values, fresh = noise(3000), noise(600, seed=1)
    constant(values), constant(fresh)
    fresh[200:400, 1], fresh[400:, 1] = 7.1, 100
    bundle = trained(capture(values))
    assert (bundle.manifest.kpis, bundle.manifest.kinds["k1"]) == (["k0", "k3"], "setting")
    assert (output(bundle, capture(fresh)) >= 1).mean() < 0.02


def test_a_kpi_that_was_constant_has_a_narrow_range_if_its_kind_is_known(trained):
    values, fresh = noise(3000), noise(600, seed=1)
    values[:, 1] = fresh[:, 1] = 100
    fresh[200:400, 1], fresh[400:, 1] = 99.99, 80
    anomalous = output(trained(capture(values), kpi_kind=["k1=success"]), capture(fresh)) >= 1
    assert anomalous[:400].mean() < 0.02
    assert anomalous[400:].all()


def test_neither_idling_nor_waking_is_an_anomaly(trained):
    def bursts(seed):
        awake = np.arange(20_000) % 997 < 50
        return noise(len(awake), seed=seed) * awake[:, None], awake

    fresh, awake = bursts(1)
    anomalous = output(trained(capture(bursts(0)[0])), capture(fresh)) >= 1
    assert not anomalous[~awake].any()
    assert anomalous[awake].mean() < 0.04  # the whole budget, if it all fell on these


def test_a_bundle_does_not_hold_the_names_of_its_files_which_may_be_imsis(trained, tmp_path):
    (path := tmp_path.parent / "1010123456002_metrics.csv").write_text(
        "ts,cqi,mcs\n"
        + "".join(f"{1_767_225_600_000 + 20 * n},{n * 7 % 13},{n * 5 % 23}\n" for n in range(2000))
    )
    trained(open_capture([path]))
    assert not any(b"1010123456002" in file.read_bytes() for file in tmp_path.iterdir())


def test_the_same_seed_gives_the_same_model_and_another_does_not(trained):
    ids = [trained(capture(noise(500)), seed=seed).manifest.id for seed in (1, 1, 2)]
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize("classes", [(0, 1), (1,)])
def test_a_few_labels_train_the_classifier_that_adds_evidence(trained, classes):
    values = noise(4000)
    anomalous = values[:, 0] > 12.5  # nothing odd about these but their label
    told = (np.arange(4000) % 20 == 0) if 0 in classes else np.arange(4000) % 10 > 0
    label = np.where(told & np.isin(anomalous, classes), anomalous, np.nan)
    bundle, fresh = trained(capture(values, label)), noise(1000, seed=1)
    assert "classifier.onnx" in bundle.manifest.checksums
    flagged = output(bundle, capture(fresh)) >= 1
    assert flagged[fresh[:, 0] > 13].mean() > 0.9
    assert flagged[fresh[:, 0] < 12].mean() < 0.02
    fresh[500:, 0] -= 30  # a fault that no label has shown
    assert (output(bundle, capture(fresh))[505:] >= 1).all()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (capture(noise(40)), "40 normal records are too few"),
        (capture(noise(500), np.ones(500)), "0 normal records are too few"),
        (capture(noise(500), ues=50), "0 full windows .* shorter --window"),
        (capture(np.ones((500, 3))), "each KPI is a setting or never changes"),
    ],
)
def test_a_capture_that_cannot_give_a_model_says_what_is_lacking(
    trained, tmp_path, source, message
):
    with pytest.raises(TrainingError, match=message):
        trained(source)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("setting", [{"window": 1}, {"false_alarms": 5}, {"leak": float("nan")}])
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(TrainingError, match=f"--{next(iter(setting)).replace('_', '-')} is"):
        TrainingSettings(**setting)


def test_without_the_extra_the_error_says_how_to_get_it(trained, monkeypatch):
    monkeypatch.setitem(sys.modules, "ranwatch_training", None)
    with pytest.raises(TrainingError, match=r"pip install '\.\[train\]'"):
        trained(capture(noise(500)))
