"""The DAGMM over windows: an encoder, a decoder, an estimation network and the mixture."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ranwatch_training.models.encoders import Encoder, perceptron
from ranwatch_training.models.mixture import Mixture, squared_length

ERROR_FEATURES = 3


class WindowDecoder(nn.Module):
    """Equation 2, as four layers: (B, d) → (B, W, D)."""

    def __init__(self, latent: int, window: int, kpis: int) -> None:
        super().__init__()
        self.shape = (-1, window, kpis)
        width = 2 * latent + 4  # room to pass the code through ReLUs unharmed, and a little more
        self.layers = perceptron(latent, width, width, width, window * kpis)

    def forward(self, code: Tensor) -> Tensor:
        return self.layers(code).reshape(self.shape)

    @torch.no_grad()
    def fold(self) -> None:
        """Ends training: the last bias becomes the weights of one more unit, which is always 1."""
        *_, hidden, last = (layer for layer in self.layers if isinstance(layer, nn.Linear))
        hidden.weight.data = pad(hidden.weight, (0, 0, 0, 1))
        hidden.bias.data = pad(hidden.bias, (0, 1), value=1)
        last.weight.data = self._last = torch.column_stack([last.weight, last.bias])
        last.register_parameter("bias", None)
        self._triangle = torch.linalg.qr(self._last.double()).R.float()

    def error_features(self, window: Tensor, code: Tensor) -> list[Tensor]:
        """`error_features` of a folded decoder, in fewer passes over the window.

        The rebuilt window, A h, is never written out. With A = Q R it is as long as R h.
        """
        hidden, window = self.layers[:-1](code), window.flatten(1)
        residual = window.addmm(hidden, self._last.T, alpha=-1)
        return _from_lengths(residual, window, hidden @ self._triangle.T)


class Estimator(nn.Sequential):
    """Equation 13, as three layers with dropout: z (B, d + 3) → γ (B, K)."""

    def __init__(self, latent: int, components: int) -> None:
        first, _, second, _, last = perceptron(latent + ERROR_FEATURES, 32, 16, components)
        between = nn.ReLU(), nn.Dropout(0.1)
        super().__init__(first, *between, second, *between, last, nn.Softmax(1))


def error_features(window: Tensor, rebuilt: Tensor) -> list[Tensor]:
    """Equation 3, each (B,): mean squared error, relative Euclidean distance, cosine similarity."""
    window, rebuilt = window.flatten(1), rebuilt.flatten(1)
    return _from_lengths(window - rebuilt, window, rebuilt)


def _from_lengths(residual: Tensor, window: Tensor, rebuilt: Tensor) -> list[Tensor]:
    error, size, rebuilt_size = map(squared_length, (residual, window, rebuilt))
    # The constants keep a window at the mean, or one rebuilt exactly, from dividing by nothing.
    return [
        error / int(window.shape[1]),
        ((error + 1e-6) / (size + 1)).sqrt(),
        (size + rebuilt_size - error) / (4 * (size + 1) * (rebuilt_size + 1)).sqrt(),
    ]


def _joined(code: Tensor, errors: list[Tensor]) -> Tensor:
    """z = [z_c; z_r], (B, d + 3)."""
    return torch.cat([code, *(feature[:, None] for feature in errors)], 1)


class Dagmm(nn.Module):
    mixture: Mixture  # set by fitting, from the whole training sample

    def __init__(self, encoder: Encoder, decoder: WindowDecoder, estimator: Estimator) -> None:
        super().__init__()
        self.encoder, self.decoder, self.estimator = encoder, decoder, estimator

    def embed(self, window: Tensor, fixed: Tensor) -> Tensor:
        """z, as training has it."""
        code = self.encoder.learned(window, fixed)
        return _joined(code, error_features(window, self.decoder(code)))

    def forward(self, window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Membership (B, K), energy (B,) and reconstruction error (B,), once fitted."""
        code = self.encoder(window)
        errors = self.decoder.error_features(window, code)
        z = _joined(code, errors)
        return self.estimator(z), self.mixture(z), errors[0]
