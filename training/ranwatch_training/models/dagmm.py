"""The DAGMM over windows: an encoder, a decoder, an estimation network and the mixture."""

import torch
from torch import Tensor, nn

from ranwatch_training.models.encoders import Encoder, perceptron
from ranwatch_training.models.mixture import Mixture
from ranwatch_training.models.signals import squared_length

ERROR_FEATURES = 3


class Decoder(nn.Module):
    """Equation 2, as four layers: (B, d) → (B, W, D)."""

    def __init__(self, latent: int, window: int, kpis: int) -> None:
        super().__init__()
        self.shape = (-1, window, kpis)
        width = 2 * latent + 4  # room to pass the code through ReLUs unharmed, and a little more
        self.layers = perceptron(latent, width, width, width, window * kpis)

    def forward(self, code: Tensor) -> Tensor:
        return self.layers(code).reshape(self.shape)


class Estimator(nn.Sequential):
    """Equation 13, as three layers with dropout: z (B, d + 3) → γ (B, K)."""

    def __init__(self, latent: int, components: int) -> None:
        first, _, second, _, last = perceptron(latent + ERROR_FEATURES, 32, 16, components)
        between = nn.ReLU(), nn.Dropout(0.1)
        super().__init__(first, *between, second, *between, last, nn.Softmax(1))


def error_features(window: Tensor, rebuilt: Tensor) -> Tensor:
    """Equation 3, (B, 3): mean squared error, relative Euclidean distance and cosine similarity."""
    window, rebuilt = window.flatten(1), rebuilt.flatten(1)
    error, size, rebuilt_size = map(squared_length, (window - rebuilt, window, rebuilt))
    # The constants keep a window at the mean, or one rebuilt exactly, from dividing by nothing.
    features = [
        error / int(window.shape[1]),
        ((error + 1e-6) / (size + 1)).sqrt(),
        (size + rebuilt_size - error) / (4 * (size + 1) * (rebuilt_size + 1)).sqrt(),
    ]
    return torch.stack(features, 1)


class Dagmm(nn.Module):
    mixture: Mixture  # set by fitting, from the whole training sample

    def __init__(self, encoder: Encoder, decoder: Decoder, estimator: Estimator) -> None:
        super().__init__()
        self.encoder, self.decoder, self.estimator = encoder, decoder, estimator

    def embed(self, window: Tensor, fixed: Tensor) -> Tensor:
        """z = [z_c; z_r], (B, d + 3)."""
        code = self.encoder.learned(window, fixed)
        return torch.cat([code, error_features(window, self.decoder(code))], 1)

    def forward(self, window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Membership (B, K), energy (B,) and reconstruction error (B,)."""
        z = self.embed(window, self.encoder.fixed(window))
        return self.estimator(z), self.mixture(z), z[:, -ERROR_FEATURES]
