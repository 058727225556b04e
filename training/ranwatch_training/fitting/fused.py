"""Fits each part of the detector."""

import logging

from ranwatch.training_settings import TrainingSettings
from ranwatch_training.fitting.autoencoder import fit_autoencoder, fit_classifier
from ranwatch_training.fitting.dagmm import DagmmTrainer
from ranwatch_training.models.autoencoder import Autoencoder, Classifier
from ranwatch_training.models.encoders import EchoState
from ranwatch_training.models.fused import FusedModel
from ranwatch_training.sampling import TrainingSamples, WindowSample

log = logging.getLogger("ranwatch.training")


def fit_detector(samples: TrainingSamples, settings: TrainingSettings) -> FusedModel:
    fit = samples.fit
    full, records = fit[fit.full], fit.window[:, -1].contiguous()
    kpis = records.shape[1]
    log.info("Fitting the ESN-DAGMM to %s windows", f"{len(full):,}")
    dagmm = DagmmTrainer(EchoState(kpis, settings), full.window, settings).ours()
    log.info("Fitting the autoencoder to %s records", f"{len(records):,}")
    autoencoder = fit_autoencoder(Autoencoder.deep(kpis), records, settings.epochs)
    classifier = _classifier(autoencoder, samples, settings.epochs)
    return FusedModel(dagmm, autoencoder, records, classifier).eval()


def _classifier(
    autoencoder: Autoencoder, samples: TrainingSamples, epochs: int
) -> Classifier | None:
    labelled, share = samples.labelled, samples.anomalous_share
    if share == 0:
        if len(labelled):
            log.warning("No record is labelled as an anomaly, so no classifier is trained")
        return None
    if share == 1:
        log.info("Only anomalies are labelled, so the other records are taken as normal")
        share = min(len(labelled) / len(samples.fit), 0.5)
        labelled = WindowSample.join([labelled, samples.fit])
    log.info("Fitting the classifier to %s records", f"{len(labelled):,}")
    records, label = labelled.window[:, -1].contiguous(), labelled.label.nan_to_num(0)
    return fit_classifier(autoencoder, records, label, share, epochs)
