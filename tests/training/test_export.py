import numpy as np
import onnx
import pytest
import torch
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from ranwatch.engine.models.scorer import Graph
from ranwatch.engine.series.windows import WindowBatch
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.batch_last import batch_last
from ranwatch_training.export import export
from ranwatch_training.fitting.fused import fit_detector
from ranwatch_training.models.dagmm import error_features
from ranwatch_training.pipeline import prepare, seeded
from tests.training.captures import simulation


@pytest.fixture(scope="module")
def run(fitted):
    graphs = export(fitted.detector, fitted.sample)
    loaded = {name.removesuffix(".onnx"): Graph(graph) for name, graph in graphs.items()}
    return lambda name, **inputs: loaded[name].run(None, inputs)


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.float64(one), np.float64(other), rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("batch", [1, 2, 300])
def test_the_fused_graph_gives_torchs_numbers_at_any_batch_size(fitted, run, batch):
    sample = fitted.sample.thinned(batch)
    with torch.no_grad():
        assert_same(run("scorer", window=sample.window.numpy()), fitted.detector(sample.window))


@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"window": 2, "latent": 1, "reservoir": 1, "regimes": 1},
        {"window": 13, "latent": 13, "reservoir": 13, "regimes": 13},  # no shape tells axes apart
    ],
    ids=["defaults", "smallest", "square"],
)
def test_the_scorer_without_a_classifier_gives_torchs_numbers_in_any_shape(choices):
    settings = TrainingSettings(epochs=1, **choices)
    with seeded(0):
        samples = prepare(simulation(seconds=3, faults=False), settings).samples
        detector = fit_detector(samples, settings)
        graphs = export(detector, samples.fit)
    sample = samples.fit[torch.randperm(len(samples.fit), generator=torch.Generator())[:13]]
    with torch.no_grad():
        expected = detector(sample.window)
    assert_same(
        Graph(graphs["scorer.onnx"]).run(detector.outputs, {"window": sample.window.numpy()}),
        expected,
    )


def test_a_batch_of_several_chunks_is_scored_as_its_windows_are_alone(bundle):
    tape = np.random.default_rng(0).normal(size=(2530, 13)).astype(np.float32)

    def score(start):
        filled, missing = np.float32(1 + start % 28), np.float32(tape[start] > 2)
        return np.array(
            [*bundle.scorer.run(WindowBatch(tape, start, 28, filled, missing)).values()]
        )

    together = score(np.arange(2500))
    assert together.shape == (6, 2500)
    for row in (0, 1039, 1040, 2499):
        assert_same([together[:, [row]]], [score(np.array([row]))])


def test_an_operator_with_no_rule_for_its_axes_is_refused():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        lengths (float[B, 3] rows) => (float[B] length) {
            length = ReduceL2 <axes = [1], keepdims = 0> (rows)
        }
    """)
    with pytest.raises(NotImplementedError, match="ReduceL2"):
        batch_last(model)


def test_the_parts_chained_by_hand_give_the_fused_graphs_numbers(fitted, run):
    sample = fitted.sample[fitted.sample.label == 0].thinned(200)
    window, mixture = sample.window.numpy(), fitted.detector.dagmm.mixture
    [code] = run("encoder", window=window)
    [rebuilt] = run("decoder", code=code)
    z = np.column_stack([code, *error_features(sample.window, torch.from_numpy(rebuilt))])
    [membership] = run("estimator", z=z)
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    densities = [w.log().item() + multivariate_normal(m, c).logpdf(z) for w, m, c in parts]
    record = np.ascontiguousarray(window[:, -1])
    latent, copy = run("autoencoder", record=record)
    [log_odds] = run("classifier", record=record, latent=latent, rebuilt=copy)

    *signals, distance, fused_log_odds = run("scorer", window=window)
    errors = [((window - rebuilt) ** 2).mean((1, 2)), ((record - copy) ** 2).mean(1)]
    assert_same(
        signals, [membership.argmax(1), membership.max(1), -logsumexp(densities, 0), *errors]
    )
    assert_same([fused_log_odds], [log_odds])
    gaussian = fitted.detector.gaussian
    centred = record - gaussian.means[0].numpy()
    squares = (centred @ np.linalg.inv(gaussian.covariances[0].numpy()) * centred).sum(1)
    assert_same([distance], [np.sqrt(squares)])
