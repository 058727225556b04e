"""The encoders that plug into the DAGMM: windows (B, W, D) to latent codes (B, d)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ranwatch.training_settings import TrainingSettings


def perceptron(*sizes: int) -> nn.Sequential:
    """Linear layers with ReLU between them."""
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Encoder(nn.Module):
    def fixed(self, window: Tensor) -> Tensor:
        """What no training changes, so that it is computed once: (B, any)."""
        return window[:, 0, :0]

    def learned(self, window: Tensor, fixed: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, window: Tensor) -> Tensor:
        return self.learned(window, self.fixed(window))


class EchoState(Encoder):
    """s_t = (1 − α) s_{t−1} + α tanh(W_in x_t + W_res s_{t−1}); z_c = W_out [s_T; flatten(X)]."""

    def __init__(self, kpis: int, settings: TrainingSettings) -> None:
        super().__init__()
        units = settings.reservoir
        self.leak, self.steps, self.units = settings.leak, settings.window, units
        self.input_weights = (2 * torch.rand(units, kpis) - 1) / kpis**0.5
        # A ring is always kept: a sparse draw may have no cycle, and so no radius to scale.
        kept = (torch.rand(units, units) >= settings.sparsity) | torch.eye(units).roll(1, 0).bool()
        weights = (2 * torch.rand(units, units) - 1) * kept
        radius = torch.linalg.eigvals(weights.double()).abs().max().item()
        self.reservoir_weights = weights * (settings.spectral_radius / radius)
        # W_out in two blocks, which saves joining the state to the window.
        self.read_state = nn.Linear(units, settings.latent, bias=False)
        self.read_window = nn.Linear(settings.window * kpis, settings.latent, bias=False)

    def fixed(self, window: Tensor) -> Tensor:
        drives = (window @ self.input_weights.T).reshape(-1, self.steps * self.units)
        first, *rest = drives.split([self.units] * self.steps, 1)
        state = self.leak * first.tanh()
        identity, recurrent = torch.eye(self.units), self.reservoir_weights.T
        for drive in rest:
            # Written as matrix products, a step is one or two nodes of ONNX Runtime and not five.
            fresh = torch.addmm(drive, state, recurrent).tanh()
            if self.leak < 1:
                fresh = torch.addmm(state, fresh, identity, beta=1 - self.leak, alpha=self.leak)
            state = fresh
        return state

    def learned(self, window: Tensor, fixed: Tensor) -> Tensor:
        return self.read_state(fixed) + self.read_window(window.flatten(1))


class Perceptron(Encoder):
    """The original DAGMM's encoder."""

    def __init__(self, kpis: int, settings: TrainingSettings) -> None:
        super().__init__()
        self.layers = perceptron(settings.window * kpis, 128, 64, settings.latent)

    def learned(self, window: Tensor, fixed: Tensor) -> Tensor:
        return self.layers(window.flatten(1))


class Recurrent(Encoder):
    """An LSTM or a plain RNN, read out at its last step."""

    UNITS = 64

    def __init__(self, kind: type[nn.LSTM | nn.RNN], kpis: int, settings: TrainingSettings) -> None:
        super().__init__()
        self.cell = kind(kpis, self.UNITS, batch_first=True)
        self.readout = nn.Linear(self.UNITS, settings.latent)

    def learned(self, window: Tensor, fixed: Tensor) -> Tensor:
        return self.readout(self.cell(window)[0][:, -1])
