"""The pictures of a report, each as the bytes of a PNG file."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.metrics import roc_curve

from ranwatch_training.evaluation import clustering, detection


def sweeps(by_latent: clustering.Sweep, by_k: clustering.Sweep) -> bytes:
    figure, panels = _figure(2)
    axes = [("latent size", "MSE"), ("K", "silhouette")]
    for panel, curves, (x, y) in zip(panels, (by_latent, by_k), axes, strict=True):
        for model, curve in curves.items():
            panel.plot(list(curve), list(curve.values()), marker=".", **_style(model))
        panel.set(xlabel=x, ylabel=y, xticks=list(curve))
    return _png(figure, panels[0])


def roc(tasks: dict[str, dict[str, detection.LabelledScores]]) -> bytes:
    figure, panels = _figure(len(tasks))
    for panel, (task, detectors) in zip(panels, tasks.items(), strict=True):
        for name, scored in detectors.items():
            panel.plot(*roc_curve(scored.label, scored.score)[:2], **_style(name))
        panel.set(title=task, xlabel="false alarms", ylabel="recall")
    return _png(figure, panels[0])


def tsne(spaces: dict[str, np.ndarray], label: np.ndarray) -> bytes:
    """`spaces` gives the same records, (n, any), by the title of each panel."""
    figure, panels = _figure(len(spaces))
    drawn = np.random.default_rng(0).permutation(len(label))[:1500]
    for panel, (title, points) in zip(panels, spaces.items(), strict=True):
        flat = TSNE(perplexity=min(30, len(drawn) / 4), max_iter=500, init="random", random_state=0)
        plane = flat.fit_transform(points[drawn])
        for value, name, colour in ((0, "normal", "tab:blue"), (1, "anomaly", "tab:orange")):
            x, y = plane[label[drawn] == value].T
            panel.scatter(x, y, s=6, c=colour, label=name)
        panel.set(title=title, xticks=[], yticks=[])
    return _png(figure, panels[0])


def _style(name: str) -> dict:
    ours = name in (clustering.OURS, detection.OURS)
    return {"label": name} | ({"color": "black", "lw": 2.2, "zorder": 3} if ours else {"lw": 1.1})


def _figure(panels: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((min(3 + 4 * panels, 13), 3.6), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def _png(figure: Figure, named: Axes) -> bytes:
    figure.legend(*named.get_legend_handles_labels(), loc="outside right center", frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=90, metadata={"Software": None})
    return file.getvalue()
