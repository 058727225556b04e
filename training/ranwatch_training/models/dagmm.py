"""The DAGMM over windows: an encoder, a decoder, an estimation network and the mixture."""

import torch
from torch import Tensor, nn

from ranwatch_training.models.encoders import Encoder, perceptron
from ranwatch_training.models.mixture import Mixture

ERROR_FEATURES = 3


class Decoder(nn.Module):
    """Equation 2, as four layers: (B, d) → (B, W, D)."""

    def __init__(self, latent: int, window: int, kpis: int) -> None:
        super().__init__()
        self.shape = (-1, window, kpis)
        width = max(32, 2 * latent)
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
    error, size, rebuilt_size = (
        torch.linalg.vector_norm(part, dim=1, keepdim=True)
        for part in (window - rebuilt, window, rebuilt)
    )
    squared = error * error
    product = (size * size + rebuilt_size * rebuilt_size - squared) / 2
    # The 1 keeps a window that sits at the mean from dividing by nothing.
    return torch.cat(
        [squared / int(window.shape[1]), error / (size + 1), product / (size * rebuilt_size + 1)], 1
    )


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
