"""Turns the outputs of the ONNX models into one signal, and into the flag `unusual`."""

import math

import numpy as np

from ranwatch.bundle.manifest import ScoreSettings, Thresholds

ModelOutputs = dict[str, np.ndarray]  # of the scorer, by name


def distances(outputs: ModelOutputs, least_energy: float) -> np.ndarray:
    """(4, n), each linear in the deviation: two of the newest record, then two of its window."""
    energy = np.maximum(2 * (outputs["energy"] - least_energy), 0)
    squares = outputs["ae_error"], energy, outputs["reconstruction_error"]
    return np.array([outputs["record_distance"], *map(np.sqrt, squares)])


def evidence(outputs: ModelOutputs, scoring: ScoreSettings) -> np.ndarray | float:
    """The harmonic mean of the record's distance and the window's, each about 1 in training.

    It is high only if both are. So it stays low for a noisy record in a calm window, and falls as
    soon as a fault ends, although the window still holds the fault.
    """
    if scoring.graph_decides:
        return math.nan
    scaled = distances(outputs, scoring.least_energy) / np.array(scoring.usual_distances)[:, None]
    record, window = scaled[0] + scaled[1], scaled[2] + scaled[3]
    return record * window / (record + window + 1e-9)


def least_score(outputs: ModelOutputs, scoring: ScoreSettings) -> np.ndarray | float:
    """A classifier's score is 1 at even odds."""
    if scoring.graph_decides:
        return outputs["score"]
    return np.logaddexp(0, outputs["log_odds"]) / math.log(2) if "log_odds" in outputs else 0.0


def unusual(outputs: ModelOutputs, thresholds: Thresholds) -> np.ndarray:
    """An energy that is NaN, as while a window fills, counts as usual."""
    return (outputs["energy"] > thresholds.energy) | (outputs["ae_error"] > thresholds.ae_error)
