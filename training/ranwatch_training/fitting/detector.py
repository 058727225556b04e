"""Fits each part of the detector and of the explainer."""

import logging

import torch

from ranwatch.bundle.manifest import Thresholds
from ranwatch.training_settings import TrainingSettings
from ranwatch_training.fitting.autoencoder import fit_autoencoder, fit_classifier
from ranwatch_training.fitting.dagmm import DagmmTrainer
from ranwatch_training.fitting.descent import apply
from ranwatch_training.fitting.line import calibrate
from ranwatch_training.fitting.vitals import fit_vitals
from ranwatch_training.models.autoencoder import Autoencoder, Classifier
from ranwatch_training.models.detector import Detector
from ranwatch_training.models.encoders import EchoState
from ranwatch_training.models.explainer import Explainer
from ranwatch_training.models.signals import Gaussian, Liveliness, movement, recent
from ranwatch_training.sampling import Sample, Samples

log = logging.getLogger("ranwatch.training")

_STATES = 256


def fit_detector(samples: Samples, settings: TrainingSettings) -> tuple[Detector, Thresholds]:
    fit = samples.fit
    full, records = fit[fit.full], fit.window[:, -1].contiguous()
    kpis = records.shape[1]
    log.info("Fitting the ESN-DAGMM to %s windows", f"{len(full):,}")
    dagmm = DagmmTrainer(EchoState(kpis, settings), full.window, settings).ours()
    log.info("Fitting the autoencoder to %s records", f"{len(records):,}")
    autoencoder = fit_autoencoder(Autoencoder.deep(kpis), records, settings.epochs)
    moved = apply(lambda *inputs: torch.stack(movement(*inputs), 1), full.window, full.filled)
    changes, still = moved.unbind(1)
    detector = Detector(
        dagmm,
        autoencoder,
        Gaussian(records),
        Gaussian(recent(fit.window)),
        Liveliness(changes, settings.window - 1),
        fit_vitals(full.window[:, -1], still, full.missing, settings.window, settings.false_alarms),
        _classifier(autoencoder, samples, settings.epochs),
    ).eval()
    log.info("Setting the line on %s held-out windows", f"{len(samples.held_out):,}")
    return detector, calibrate(detector, samples, settings.false_alarms)


def fit_explainer(detector: Detector, fit: Sample) -> Explainer:
    states = recent(fit.window)
    ordinary = detector.records(states).quantile(0.99).item()
    drawn = states[torch.randperm(len(states))[:_STATES]]
    return Explainer(detector.records, detector.vitals, drawn, ordinary)


def _classifier(autoencoder: Autoencoder, samples: Samples, epochs: int) -> Classifier | None:
    labelled, share = samples.labelled, samples.anomalous_share
    if share == 0:
        if len(labelled):
            log.warning("No record is labelled as an anomaly, so no classifier is trained")
        return None
    if share == 1:
        log.info("Only anomalies are labelled, so the other records are taken as normal")
        share = min(len(labelled) / len(samples.fit), 0.5)
        labelled = Sample.join([labelled, samples.fit])
    log.info("Fitting the classifier to %s records", f"{len(labelled):,}")
    records, label = labelled.window[:, -1].contiguous(), labelled.label.nan_to_num(0)
    return fit_classifier(autoencoder, records, label, share, epochs)
