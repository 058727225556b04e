"""The deep autoencoder over one record, and the classifier that stands on it."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_linear_bn_eval

from ranwatch_training.models.encoders import perceptron

LATENT = 3


def _normalised(*sizes: int) -> list[nn.Module]:
    return [
        layer
        for inputs, outputs in pairwise(sizes)
        for layer in (nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())
    ]


class Autoencoder(nn.Module):
    def __init__(self, encoder: nn.Sequential, decoder: nn.Sequential) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    @classmethod
    def deep(cls, kpis: int) -> "Autoencoder":
        """Table I of the autoencoder paper."""
        encoder = [*_normalised(kpis, 100, 75, 50, 25), nn.Linear(25, LATENT)]
        narrow = [nn.Linear(LATENT, LATENT), nn.BatchNorm1d(LATENT), nn.Tanh()]
        decoder = [*narrow, *_normalised(LATENT, 25, 50, 75), *perceptron(75, 100, kpis)]
        return cls(nn.Sequential(*encoder), nn.Sequential(*decoder))

    @classmethod
    def shallow(cls, kpis: int) -> "Autoencoder":
        return cls(nn.Sequential(nn.Linear(kpis, LATENT), nn.Tanh()), perceptron(LATENT, kpis))

    def fold(self) -> None:
        """Ends training: each batch normalisation goes into the layer before it."""
        for layers in (self.eval().encoder, self.decoder):
            for index, (linear, norm) in enumerate(pairwise(list(layers))):
                if isinstance(linear, nn.Linear) and isinstance(norm, nn.BatchNorm1d):
                    layers[index] = fuse_linear_bn_eval(linear, norm)
                    layers[index + 1] = nn.Identity()

    def forward(self, record: Tensor) -> tuple[Tensor, Tensor]:
        """(B, D) → the latent code (B, 3) and the reconstruction (B, D)."""
        latent = self.encoder(record)
        return latent, self.decoder(latent)


class Classifier(nn.Module):
    """The log-odds of an anomaly, (B,), from a record, its latent code and its residual."""

    def __init__(self, kpis: int) -> None:
        super().__init__()
        self.layers = perceptron(2 * kpis + LATENT, 64, 32, 1)

    def forward(self, record: Tensor, latent: Tensor, rebuilt: Tensor) -> Tensor:
        return self.layers(torch.cat([record, latent, (record - rebuilt).abs()], 1))[:, 0]
