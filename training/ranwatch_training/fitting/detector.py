"""Fits the detector, and sets its line on held-out windows."""

import torch

from ranwatch.manifest import Thresholds
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.fitting.autoencoder import fit_autoencoder, fit_classifier
from ranwatch_training.fitting.clusters import fit_mixture
from ranwatch_training.fitting.dagmm import DagmmTrainer
from ranwatch_training.fitting.descent import apply
from ranwatch_training.models.autoencoder import Autoencoder
from ranwatch_training.models.detector import Detector
from ranwatch_training.models.encoders import EchoState
from ranwatch_training.sampling import Samples


def fit_detector(samples: Samples, settings: TrainingSettings) -> tuple[Detector, Thresholds]:
    fit, held = samples.fit, samples.held_out
    windows, records, kpis = fit.window[fit.full], fit.window[:, -1], fit.window.shape[2]
    dagmm = DagmmTrainer(EchoState(kpis, settings), windows, settings).ours()
    autoencoder = fit_autoencoder(Autoencoder.deep(kpis), records, settings.epochs)
    detector = Detector(
        dagmm, autoencoder, fit_mixture(records, 6, 0.02), fit_mixture(fit.window.mean(1), 6, 0.01)
    )
    signals = apply(lambda w: detector.signals(w)[0], held.window)
    detector.unit = signals.quantile(0.99, 0)
    detector.patience = torch.where((fit.missing > 0).float().mean(0) < 0.01, 14.0, 1e30)
    outputs = apply(lambda *inputs: torch.stack(detector(*inputs)[2:], 1), *held.inputs)
    *lines, detector.line = outputs.quantile(1 - settings.false_alarms, 0)
    if (labelled := samples.labelled).label.sum():
        detector.classifier = fit_classifier(
            autoencoder, labelled.window[:, -1], labelled.label, samples.anomalous_share
        )
    energy, error, ae_error = map(float, lines)
    return detector, Thresholds(
        false_alarms=settings.false_alarms,
        energy=energy,
        reconstruction_error=error,
        ae_error=ae_error,
    )
