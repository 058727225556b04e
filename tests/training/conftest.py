from types import SimpleNamespace

import pytest

from ranwatch.bundle.store import load_bundle
from ranwatch.training_settings import TrainingSettings
from ranwatch_training import train
from ranwatch_training.fitting.fused import fit_detector
from ranwatch_training.pipeline import prepare, seeded
from tests.training.captures import simulation


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """Trained on a clean simulation, with the defaults but for fewer epochs."""
    folder = tmp_path_factory.mktemp("bundle")
    train(simulation(seconds=30, cells=40, faults=False), folder, TrainingSettings(epochs=2))
    return load_bundle(folder)


@pytest.fixture(scope="session")
def fitted():
    """The torch modules, with a leaky reservoir and a classifier among them."""
    settings = TrainingSettings(epochs=1, leak=0.4, reservoir=12)
    with seeded(0):
        samples = prepare(simulation(seconds=15), settings).samples
        detector = fit_detector(samples, settings)
    return SimpleNamespace(detector=detector, sample=samples.labelled)
