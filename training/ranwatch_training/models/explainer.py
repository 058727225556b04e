"""Says which KPIs are to blame for a window's score."""

from torch import Tensor, nn

from ranwatch_training.models.detector import Detector


class Explainer(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, window: Tensor, filled: Tensor, missing: Tensor) -> tuple[Tensor, ...]:
        observed = window[:, -5:].mean(1)
        rows = self.detector.rows
        expected = rows.log_densities(observed).softmax(1) @ rows.means.float()
        return (observed - expected).abs() + missing / self.detector.patience, observed, expected
