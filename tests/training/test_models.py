import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from ranwatch.training_settings import TrainingSettings
from ranwatch_training.models.autoencoder import Autoencoder
from ranwatch_training.models.dagmm import WindowDecoder, error_features
from ranwatch_training.models.encoders import EchoState
from ranwatch_training.models.mixture import Mixture


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_the_mixture_is_the_weighted_moments_of_equations_4_to_6():
    z, membership = torch.randn(200, 4), torch.randn(200, 3).softmax(1)
    mixture = Mixture.estimate(z, membership, floor=0)
    covariances = [np.cov(z.numpy().T, aweights=w, bias=True) for w in membership.numpy().T]
    means = [np.average(z.numpy(), 0, w) for w in membership.numpy().T]
    np.testing.assert_allclose(mixture.weights, membership.mean(0), rtol=1e-5)
    np.testing.assert_allclose(mixture.means, means, atol=1e-6)
    np.testing.assert_allclose(mixture.covariances, covariances, atol=1e-6)
    assert mixture.penalty() == pytest.approx(sum((1 / np.diag(c)).sum() for c in covariances))


def test_the_energy_is_scipys_however_far_the_point():
    mixture = Mixture.estimate(torch.randn(200, 5), torch.randn(200, 3).softmax(1), 1e-3)
    points = torch.randn(50, 5) * torch.logspace(-1, 4, 50)[:, None]
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    densities = [w.log().item() + multivariate_normal(m, c).logpdf(points) for w, m, c in parts]
    np.testing.assert_allclose(mixture(points), -logsumexp(densities, 0), rtol=1e-4)


def test_the_gradient_flows_through_the_mixtures_own_moments():
    # Scaling z scales the mixture with it, so the energy grows by d log(scale), whatever z is.
    scale = torch.tensor(2.0, requires_grad=True)
    z = scale * torch.randn(300, 4)
    Mixture.estimate(z, torch.randn(300, 2).softmax(1), 0)(z).mean().backward()
    assert scale.grad == pytest.approx(4 / 2, rel=1e-3)


@pytest.mark.parametrize("leak", [0.3, 1])
def test_the_echo_state_encoder_follows_equations_11_and_12(leak):
    settings = TrainingSettings(reservoir=50, leak=leak, spectral_radius=0.7, sparsity=0.9)
    encoder, window = EchoState(3, settings), torch.randn(4, 28, 3)
    state = torch.zeros(4, 50)
    for record in window.unbind(1):
        drive = record @ encoder.input_weights.T + state @ encoder.reservoir_weights.T
        state = (1 - leak) * state + leak * drive.tanh()
    readout = torch.cat([encoder.read_state.weight, encoder.read_window.weight], 1)
    torch.testing.assert_close(
        encoder(window), torch.cat([state, window.flatten(1)], 1) @ readout.T
    )
    assert abs(np.linalg.eigvals(encoder.reservoir_weights)).max() == pytest.approx(0.7, rel=1e-4)
    assert (encoder.reservoir_weights == 0).float().mean() == pytest.approx(0.9, abs=0.04)
    assert sum(p.numel() for p in encoder.parameters()) == readout.numel()


def test_the_error_features_are_mse_relative_distance_and_cosine():
    window, rebuilt = 3 * torch.randn(2, 5, 28, 13)
    x, y = window.flatten(1), (window + rebuilt).flatten(1)
    expected = [(x - y).square().mean(1), (x - y).norm(dim=1) / x.norm(dim=1)]
    expected.append(torch.cosine_similarity(x, y))
    found = error_features(window, window + rebuilt)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize("shape", [(28, 13), (2, 1)])
@pytest.mark.parametrize("noise", [10, 0.01])
def test_a_folded_decoder_gives_the_same_errors_however_well_it_rebuilds(shape, noise):
    decoder, code = WindowDecoder(10, *shape), 5 * torch.randn(20, 10)
    rebuilt = decoder(code)
    window = rebuilt + noise * torch.randn_like(rebuilt)
    decoder.fold()
    torch.testing.assert_close(decoder(code), rebuilt)
    found = decoder.error_features(window, code)
    torch.testing.assert_close(found, error_features(window, rebuilt), rtol=2e-4, atol=0)


def test_the_deep_autoencoder_has_the_parameters_of_table_1():
    model = Autoencoder.deep(20)
    assert sum(p.numel() for p in model.parameters()) == 30_491
    assert sum(b.numel() for b in model.buffers() if b.is_floating_point()) == 806


def test_folding_batch_normalisation_changes_no_output():
    model, records = Autoencoder.deep(6), 2 * torch.randn(64, 6) + 1
    for _ in range(30):
        model(records)
    before = model.eval()(records)
    model.fold()
    assert not list(model.buffers())
    torch.testing.assert_close(model(records), before, atol=1e-4, rtol=1e-4)
