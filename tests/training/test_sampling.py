import numpy as np
import pytest
import torch

from ranwatch.training_settings import TrainingSettings
from ranwatch_training import sampling
from ranwatch_training.fitting.thresholds import passed_by
from ranwatch_training.pipeline import prepare
from tests.training.captures import capture, noise


def test_samples_are_bounded_even_and_apart(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_VALUES", 2000 * 28 * 4)
    values = noise(80_000)
    values[:, 0] = -np.arange(80_000)  # if it rose, it would be taken for a counter
    samples = prepare(capture(values), TrainingSettings()).samples
    fit, held = samples.fit, samples.held_out
    assert len(fit) == len(held) == 2000
    assert np.histogram(fit.position, 5)[0] == pytest.approx([400] * 5, rel=0.2)
    assert not set((fit.position // 2000).tolist()) & set((held.position // 2000).tolist())
    assert (fit.window[:, -1, 0].diff() < 0).all()  # each window is still its position's


def test_a_threshold_is_the_quantile_with_a_margin_only_when_the_sample_is_small():
    values = torch.from_numpy(np.random.default_rng(0).exponential(size=200_000))
    assert passed_by(values, 0.001) == pytest.approx(np.quantile(values, 0.999))
    assert passed_by(values[:300], 0.001) > values[:300].max()


def test_a_far_stretch_is_left_out_unless_the_user_keeps_all():
    values = noise(6000)
    values[1000:1200, 0] += 40

    def of_the_stretch(**settings):
        samples = prepare(capture(values), TrainingSettings(**settings)).samples
        position = torch.cat([samples.fit.position, samples.held_out.position])
        return int(((position >= 1000) & (position < 1200)).sum())

    assert (of_the_stretch(), of_the_stretch(keep_all=True)) == (0, 200)
