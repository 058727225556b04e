"""The settings of training. They are here so that `--help` and the Python API need no torch."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from ranwatch import limits
from ranwatch.errors import TrainingError

_RANGES = {
    "window": (2, limits.WINDOW),
    "false_alarms": (1e-6, 0.2),
    "seed": (0, 2**32 - 1),
    "gap_periods": (1, 1e6),
    "regimes": (1, limits.REGIMES),
    "epochs": (1, 10_000),
    "reservoir": (1, 2048),
    "leak": (1e-3, 1),
    "spectral_radius": (0, 10),
    "sparsity": (0, 0.999),
    "latent": (1, 128),
    "lambda_energy": (0, 1000),
    "lambda_covariance": (0, 1000),
}

KpiKinds = Annotated[
    list[str] | None,
    Option(metavar="NAME=KIND", help="A KPI's kind, in place of what its name says. May repeat."),
]


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Training"""

    window: Annotated[int, Option(help="Records in a window.")] = 28
    false_alarms: Annotated[
        float,
        Option(help="The largest share of normal records that may be anomalous. 0.001 is 0.1%."),
    ] = 0.001
    kpi_kind: KpiKinds = None
    seed: Annotated[int, Option(help="The same seed and capture give the same model.")] = 0
    keep_all: Annotated[
        bool, Option(help="The capture has no faults, so keep the parts that look like faults too.")
    ] = False
    gap_periods: Annotated[
        float, Option(help="A pause of more than this many periods starts a new window.")
    ] = 10
    regimes: Annotated[
        int | None, Option(help="K, the mixture's components. By default the data decides.")
    ] = None
    epochs: Annotated[int, Option(help="Passes over the sample of windows.")] = 10
    reservoir: Annotated[int, Option(help="Units in the echo state network.")] = 8
    leak: Annotated[float, Option(help="The reservoir's leak rate, α.")] = 1.0
    spectral_radius: Annotated[
        float, Option(help="The spectral radius of the reservoir's weights.")
    ] = 0.9
    sparsity: Annotated[float, Option(help="The share of those weights that are zero.")] = 0.8
    latent: Annotated[int, Option(help="The size of a window's latent code.")] = 10
    lambda_energy: Annotated[float, Option(help="λ1, the weight of the energy in the loss.")] = 0.1
    lambda_covariance: Annotated[
        float, Option(help="λ2, the weight of the penalty on narrow components.")
    ] = 0.001

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                flag = name.replace("_", "-")
                raise TrainingError(f"--{flag} is {value}. Give a value from {least} to {most}.")
