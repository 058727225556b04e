"""A mixture of Gaussians: equations 4 to 6, 9 and 10 of the ESN-DAGMM paper."""

import math

import torch
from torch import Tensor, nn


class Mixture(nn.Module):
    """K components in d dimensions. Gradients flow through it to whatever it was estimated from."""

    def __init__(self, weights: Tensor, means: Tensor, covariances: Tensor) -> None:
        super().__init__()
        self.weights, self.means, self.covariances = weights, means, covariances
        self.components, self.size = means.shape
        # Factored in float64, so that duplicated inputs cannot round it to an indefinite matrix.
        factor = torch.linalg.cholesky(covariances.double())
        identity = torch.eye(self.size, dtype=factor.dtype)
        whiten = torch.linalg.solve_triangular(factor, identity, upper=False)
        self._whiten = whiten.flatten(0, 1).float()  # (K·d, d): one product serves every component
        self._shift = -(whiten @ means.double()[..., None]).flatten().float()
        log_root = factor.diagonal(dim1=1, dim2=2).log().sum(1)
        peaks = weights.log() - log_root - self.size / 2 * math.log(2 * math.pi)
        self.log_peaks = peaks.float()  # (K,) each weighted density at its own mean

    @classmethod
    def estimate(cls, z: Tensor, membership: Tensor, floor: float) -> "Mixture":
        """φ, μ and Σ from z (n, d) and γ (n, K). `floor` is added to every variance."""
        z, membership = z.double(), membership.double() + 1e-12
        mass = membership.sum(0)
        means = membership.T @ z / mass[:, None]
        covariances = torch.stack(
            [
                (share[:, None] * (z - mean)).T @ (z - mean)
                for share, mean in zip((membership / mass).T, means, strict=True)
            ]
        )
        return cls(mass / len(z), means, covariances + floor * torch.eye(z.shape[1]))

    def whitened(self, z: Tensor) -> Tensor:
        """(n, K·d): z in each component's own standard deviations."""
        return nn.functional.linear(z, self._whiten, self._shift)

    def log_densities(self, z: Tensor) -> Tensor:
        """(n, K): log φ_k N(z; μ_k, Σ_k)."""
        white = self.whitened(z)
        return self.log_peaks - 0.5 * (white * white).reshape(-1, self.components, self.size).sum(2)

    def forward(self, z: Tensor) -> Tensor:
        """The energy, (n,). There is no epsilon in the logarithm, so the worst cases never tie."""
        return -self.log_densities(z).logsumexp(1)

    def penalty(self) -> Tensor:
        return (1 / self.covariances.diagonal(dim1=1, dim2=2)).sum().float()


def squared_length(rows: Tensor) -> Tensor:
    return (rows * rows).sum(1)  # ONNX Runtime's own norms take twice as long
