"""Says which KPIs are to blame for a window's score, and what they should have been."""

import torch
from torch import Tensor, nn

from ranwatch_training.models.signals import RECENT, Gaussian, Vitals, movement


class Explainer(nn.Module):
    """A KPI is blamed for being far from expected, and more so if the other KPIs belie it.

    What is expected is how the window began, if that was ordinary, and otherwise the states of
    training that agree with the most KPIs.
    """

    def __init__(self, records: Gaussian, vitals: Vitals, states: Tensor, ordinary: float) -> None:
        """`states` is (n, D); `ordinary` is the distance that few normal records pass."""
        super().__init__()
        self.records, self.vitals, self.states, self.ordinary = records, vitals, states, ordinary
        precision = records.mixture.covariances[0].inverse()
        self.mean = records.mixture.means[0].float()
        self.belie = (precision / precision.diagonal().sqrt()).float()

    def forward(self, window: Tensor, filled: Tensor, missing: Tensor) -> tuple[Tensor, ...]:
        """Each (B, D): blame, observed and expected values (scaled), and whether it is stuck."""
        length, kpis = int(window.shape[1]), int(window.shape[2])
        oddness = self.records(window.reshape(-1, kpis)).reshape(-1, length)
        # The odd records speak for the fault, though it began only a record ago.
        voice = (4 * (oddness[:, -RECENT:] + 1).log()).softmax(1)
        observed = (voice[..., None] * window[:, -RECENT:]).sum(1)

        disagreement = (4 * (observed[:, None] - self.states).abs() + 1).log().sum(2)
        likely = (-disagreement).softmax(1) @ self.states
        first = max(length // 5, 1)
        before = window[:, :first].mean(1)
        now = self.records(observed)
        began_well = self.records(before) < (now / 1.5).clamp(max=self.ordinary)
        expected = torch.where(began_well[:, None], before, likely)

        belied = ((observed - self.mean) @ self.belie).abs()
        blame = ((observed - expected).abs() * (belied + 1) + 0.01).sqrt()
        dead = self.vitals(window[:, -1], movement(window, filled)[1], missing)
        stuck = dead >= 0.8
        # A KPI that is stuck or missing comes first, whatever its value.
        blame = blame + stuck * (dead + blame.amax(1, keepdim=True))
        return blame, observed, expected, stuck
