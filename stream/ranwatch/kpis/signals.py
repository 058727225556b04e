"""A signal is a quantity that has a baseline: one KPI, or one KPI in relation to another."""

from typing import Literal

import msgspec

Kind = Literal[
    "coverage", "quality", "noise", "errors", "delay", "success", "load", "setting", "unknown"
]

# With x for the KPI, o for the other KPI and c for the constant.
Form = Literal[
    "plain",  # x
    "shortfall",  # c − x, where c is 100%
    "share",  # x / (o + c)
    "share_of_both",  # x / (x + o + c)
    "failed_share",  # (o − x) / (o + c)
    "per",  # x / o, measured only where o is at least c
    "difference",  # x − o
    "light_load",  # x, measured only where o is above zero and at most c
    "in_use",  # 1 if x is above zero, and otherwise 0
    "ues",  # the number of UEs in a cell's summary
    "models",  # the combined evidence of the ONNX models
]
Zero = Literal["measured", "idle", "idle_without_traffic"]

UES = "active_ues"
WITH_TRAFFIC = "share_of_ues_with_traffic"
MODELS = "models"


class Signal(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    kind: Kind
    worse: Literal["high", "low", "either"]
    kpi: str | None = None
    form: Form = "plain"
    other: str | None = None
    constant: float = 0.0
    root: Literal[1, 2, 4] = 1  # this root is compared, which evens out a long tail
    material: float = 0.0  # the smallest change that can be an anomaly
    relative: float = 0.0  # the same, as a share of the expected value
    is_availability: bool = False
    pages: bool = True  # it can make an anomaly by itself
    zero: Zero = "measured"
    traffic: str | None = None  # the KPI that is zero when the link is idle
    # A few failures do not show a rate. This KPI times the factor is the number of attempts.
    tries: tuple[str, float] | None = None
    spared: float = 0.0  # failures that are ignored; for a rate, multiplied by its value for 100%
    none: float | None = None  # another value that means "no measurement"
    surge: float | None = None  # a load above this is far more than training has seen
    stuck_after: int | None = None  # records without a change
    # Values at which it may stay constant: at most [0], at least [1], or exactly [2].
    rests: tuple[float, ...] = ()
    missing_after: int | None = None  # records

    @property
    def identity(self) -> str:
        """Equal for two signals whose baselines are in the same units."""
        constant = self.constant if self.form == "shortfall" else ""
        return f"{self.name}|{self.form}|{self.other}|{self.worse}|{self.root}|{constant}"
