"""What a bundle says about itself: the contents of `manifest.json`."""

from typing import Any

import msgspec

from ranwatch.engine.series.scaling import Scaling
from ranwatch.kpis.signals import Kind, Signal

FORMAT_VERSION = 2


class Columns(msgspec.Struct, frozen=True, kw_only=True):
    """How the training capture was read, so that later commands need no column flags."""

    time: str | None = None
    cell: str | None = None
    ue: str | None = None
    period_ms: float | None = None  # set where the rows were timed by --period
    time_unit: str | None = None  # set where the time column counts from a start, in no stated unit
    date_order: str | None = None
    timezone: str | None = None  # an IANA name: the network's local time. None stands for UTC.
    odd_kpis: list[str] = []  # those that --kpis took although their names are not those of KPIs
    units: dict[str, str] = {}  # by KPI, where the capture stated one


class Regime(msgspec.Struct, frozen=True, kw_only=True):
    """One component of the mixture, for a person. Its position is the `cluster` of a result."""

    description: str  # such as "high prbs, high buffer"
    share: float  # of the training windows


class Thresholds(msgspec.Struct, frozen=True, kw_only=True):
    """The value that each signal passes in the share `false_alarms` of held-out records."""

    false_alarms: float
    energy: float
    reconstruction_error: float
    ae_error: float


class ScoreSettings(msgspec.Struct, frozen=True, kw_only=True):
    """How the evidence becomes a score."""

    threshold: float = 5.0  # in tail widths
    usual_rarity: float = 1.0  # 1% of the training records are above this
    signals_weight: float = 1.0  # in the rarity, like the next
    models_weight: float = 0.0
    least_energy: float = 0.0
    usual_distances: tuple[float, float, float, float] = (1, 1, 1, 1)  # see engine.models
    graph_decides: bool = False  # format 1: the graph has a `score`, which is the result's


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    id: str = ""  # `write_bundle` sets this and the checksums
    kpis: list[str]  # the inputs: all but the settings
    kinds: dict[str, Kind]
    counters: list[str] = []  # the KPIs that are cumulative
    signals: list[Signal]  # one for each KPI, then those of two, of the UEs and of the models
    scoring: ScoreSettings
    columns: Columns
    period_ms: float
    gap_ms: float  # a longer step forward starts a new window
    window: int
    scaling: Scaling
    usual_range: list[tuple[float, float]]  # each KPI's 0.5% and 99.5% points in training
    regimes: list[Regime]
    mixture: dict[str, Any]  # weights, means and covariances, for readers: the graphs hold them too
    thresholds: Thresholds
    trained_on: dict[str, Any]
    checksums: dict[str, str] = {}  # SHA-256 by file name
