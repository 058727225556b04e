"""Trains the autoencoder on normal records, and the classifier on the labelled ones."""

import torch
from torch import Tensor, nn

from ranwatch_training.fitting.descent import descend, steps_for
from ranwatch_training.models.autoencoder import Autoencoder, Classifier


def fit_autoencoder(model: Autoencoder, records: Tensor, epochs: int) -> Autoencoder:
    """`records` is (n, D). Huber's loss limits the effect of an outlier."""

    def loss(rows: Tensor) -> Tensor:
        return nn.functional.huber_loss(model(records[rows])[1], records[rows], delta=3)

    descend(model, loss, len(records), steps_for(len(records), epochs), 5e-3)
    model.fold()
    return model


def fit_classifier(
    autoencoder: Autoencoder, records: Tensor, label: Tensor, anomalous_share: float, epochs: int
) -> Classifier:
    """Each class weighs what it did among the labels, however it was sampled."""
    with torch.no_grad():
        inputs = (records, *autoencoder(records))
    drawn = label.mean()
    weight = torch.where(label == 1, anomalous_share / drawn, (1 - anomalous_share) / (1 - drawn))
    model = Classifier(records.shape[1])

    def loss(rows: Tensor) -> Tensor:
        odds = model(*(part[rows] for part in inputs))
        error = nn.functional.binary_cross_entropy_with_logits(odds, label[rows], weight[rows])
        # Each input has a price, so those that only tell one UE from another are dropped.
        return error + 3e-3 * model.get_parameter("layers.0.weight").norm(dim=0).sum()

    descend(model, loss, len(records), 200 * epochs, 1e-2)
    return model
