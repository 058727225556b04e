"""Groups of points: k-means, the choice of K, and mixtures by expectation-maximisation."""

import warnings

import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from torch import Tensor
from torch.nn.functional import one_hot

from ranwatch_training.models.mixture import Mixture

SMALLEST_SHARE = 0.02  # a cluster with less of the windows does not count


def k_means(points: Tensor, groups: int, tries: int = 4) -> Tensor:
    """Each point's group, numbered from 0. Too few distinct points give fewer groups."""
    seed = int(torch.randint(2**31, ()))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        means = KMeans(min(groups, len(points)), n_init=tries, random_state=seed)
        means.fit(points[:: len(points) // 5000 + 1].numpy())
    return torch.from_numpy(means.predict(points.numpy())).unique(return_inverse=True)[1]


def silhouette(points: Tensor, group: Tensor) -> float:
    """Of 3,000 points at most, and 0 for one group."""
    step = len(points) // 3000 + 1
    points, group = points[::step], group[::step]
    return float(silhouette_score(points, group)) if 1 < len(group.unique()) < len(group) else 0.0


def choose_groups(points: Tensor) -> Tensor:
    """The finest k-means grouping whose silhouette is near the best one's."""
    groupings = [k_means(points, groups) for groups in range(2, 9)]
    sound = [g for g in groupings if g.bincount().min() >= SMALLEST_SHARE * len(g)] or groupings[:1]
    scores = [silhouette(points, group) for group in sound]
    return [g for g, score in zip(sound, scores, strict=True) if score >= 0.8 * max(scores)][-1]


def fit_mixture(points: Tensor, components: int, floor: float, rounds: int = 15) -> Mixture:
    membership = one_hot(k_means(points, components, tries=1))
    for _ in range(rounds):
        mixture = Mixture.estimate(points, membership, floor)
        membership = mixture.log_densities(points).softmax(1)
    return mixture
