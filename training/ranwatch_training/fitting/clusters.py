"""Groups of points: k-means, the choice of K, and the silhouette."""

import warnings

import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from torch import Tensor
from torch.nn.functional import one_hot

from ranwatch_training.models.mixture import Mixture

SMALLEST_SHARE = 0.02  # a cluster with less of the windows does not count
_MOST_GROUPS = 8
_BLUR = 0.1  # added to each variance, so that the steps of a quantised KPI are not gaps
_APART = 0.01  # two groups share less than this of the smaller one's points


def k_means(points: Tensor, groups: int, tries: int = 4) -> Tensor:
    """Each point's group, numbered from 0. Too few distinct points give fewer groups."""
    seed = int(torch.randint(2**31, ()))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        means = KMeans(min(groups, len(points)), n_init=tries, random_state=seed)
        means.fit(points[:: len(points) // 5000 + 1].numpy())
    return torch.from_numpy(means.predict(points.numpy())).unique(return_inverse=True)[1]


def silhouette(points: Tensor, group: Tensor) -> float:
    """The silhouette score of at most 3,000 points. It is 0 for one group."""
    step = len(points) // 3000 + 1
    points, group = points[::step], group[::step]
    return float(silhouette_score(points, group)) if 1 < len(group.unique()) < len(group) else 0.0


def natural_groups(points: Tensor) -> Tensor:
    """Two groups or more, with gaps between them.

    A generous mixture is fitted, and components that share points are merged. Slices of one
    continuum, such as near and far UEs, so end as one group, and true regimes stay apart.
    """
    membership = one_hot(k_means(points, _MOST_GROUPS)).float()
    for _ in range(20):
        membership = Mixture.estimate(points, membership, _BLUR).log_densities(points).softmax(1)
    shares = list(membership.T)
    while len(shares) > 2:
        stacked = torch.stack(shares)
        mass = stacked.sum(1)
        overlap = stacked @ stacked.T / torch.minimum(mass, mass[:, None]).clamp(min=1)
        overlap[mass < SMALLEST_SHARE * len(points)] += 1
        merged, kept = divmod(int(overlap.fill_diagonal_(0).argmax()), len(shares))
        if overlap[merged, kept] < _APART:
            break
        shares[kept] = shares[kept] + shares[merged]
        del shares[merged]
    return torch.stack(shares).argmax(0).unique(return_inverse=True)[1]
