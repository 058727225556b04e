from dataclasses import fields

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from ranwatch.engine.scorer import Graph, Scores
from ranwatch_training.export import export
from ranwatch_training.models.dagmm import error_features

SCORES = [field.name for field in fields(Scores)]


@pytest.fixture(scope="module")
def run(fitted):
    graphs = export(fitted.detector, fitted.explainer, fitted.sample)
    loaded = {name.removesuffix(".onnx"): Graph(graph) for name, graph in graphs.items()}
    return lambda name, **inputs: loaded[name].run(None, inputs)


def inputs_of(sample):
    names = ["window", "filled", "missing"]
    return {name: getattr(sample, name).numpy() for name in names}


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.float64(one), np.float64(other), rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("batch", [1, 2, 300])
def test_the_fused_graphs_give_torchs_numbers_at_any_batch_size(fitted, run, batch):
    sample = fitted.sample.thinned(batch)
    with torch.no_grad():
        assert_same(run("scorer", **inputs_of(sample)), fitted.detector(*sample.inputs))
        assert_same(run("explainer", **inputs_of(sample)), fitted.explainer(*sample.inputs))


def test_the_parts_chained_by_hand_give_the_fused_graphs_numbers(fitted, run):
    sample = fitted.sample[fitted.sample.label == 0].thinned(200)
    window, mixture = sample.window.numpy(), fitted.detector.dagmm.mixture
    [code] = run("encoder", window=window)
    [rebuilt] = run("decoder", code=code)
    z = np.hstack([code, error_features(sample.window, torch.from_numpy(rebuilt))])
    [membership] = run("estimator", z=z)
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    densities = [w.log().item() + multivariate_normal(m, c).logpdf(z) for w, m, c in parts]
    record = np.ascontiguousarray(window[:, -1])
    latent, copy = run("autoencoder", record=record)
    [log_odds] = run("classifier", record=record, latent=latent, rebuilt=copy)

    *signals, score = run("scorer", **inputs_of(sample))
    errors = [((window - rebuilt) ** 2).mean((1, 2)), ((record - copy) ** 2).mean(1)]
    assert_same(
        signals, [membership.argmax(1), membership.max(1), -logsumexp(densities, 0), *errors]
    )
    vitals = fitted.detector.read(*sample.inputs).vitals.amax(1).numpy()
    assert_same([score], [np.maximum(np.logaddexp(0, log_odds) / np.log(2), vitals)])
