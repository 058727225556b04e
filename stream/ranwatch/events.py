"""The messages that ranwatch publishes. The topics' JSON Schemas are generated from these types."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

REPORTS = "reports"  # the KPI name in an outage's event

Ue = Annotated[str | None, Meta(description="Null for a whole cell.")]
Severity = Literal["minor", "major", "critical"]
Cause = Literal[
    "interference",
    "coverage",
    "congestion",
    "transport",
    "outage",
    "no_traffic",
    "measurement",
    "unknown",
]
ModelId = Annotated[str, Meta(description="The id of the bundle.")]


class Result(Struct, gc=False):
    """The scores of one record. The cluster, its confidence, the energy and the reconstruction
    error describe the window, and are null while it fills."""

    ts: Annotated[int, Meta(description="The record's time, in epoch milliseconds.")]
    cell: str
    ue: Ue
    model: ModelId
    cluster: Annotated[int | None, Meta(description="The regime: see the bundle's manifest.")]
    cluster_confidence: float | None
    energy: Annotated[float | None, Meta(description="Negative log-likelihood in the mixture.")]
    reconstruction_error: float | None
    ae_error: Annotated[float, Meta(description="The autoencoder's error on this record alone.")]
    score: Annotated[float, Meta(description="How much worse than expected. Finite, never capped.")]
    anomaly: Annotated[bool, Meta(description="score >= 1")]
    unusual: Annotated[
        bool, Meta(description="The energy or `ae_error` is past its threshold. It pages nobody.")
    ] = False


class Blame(Struct, frozen=True, gc=False):
    """A KPI that is to blame, in the units of the input."""

    name: str
    observed: Annotated[float | None, Meta(description="Null when the KPI was not reported.")]
    expected: float
    stuck: Annotated[bool, Meta(description="It has stopped moving, whatever its value.")] = False

    def __str__(self) -> str:
        if self.stuck and self.observed is not None:
            return f"{self.name} stuck at {self.observed:.12g}"
        observed = "missing" if self.observed is None else f"{self.observed:.12g}"
        return f"{self.name} {observed}, expected {self.expected:.12g}"


def are_of_outage(kpis: Iterable[Blame]) -> bool:
    """Whether these are the `kpis` of a cell that has stopped reporting."""
    return [(kpi.name, kpi.observed) for kpi in kpis] == [(REPORTS, None)]


class Excerpt(Struct, frozen=True, gc=False):
    """A few measurements around an incident, for a chart. In Python, `ranwatch.excerpts.read`
    unpacks them. The arrays are little-endian float32 in row order, with NaN for no value."""

    points: Annotated[
        bytes,
        Meta(
            description="A row for each time: seconds after `since`, the cluster, the energy, "
            "and the value of each entry in `kpis`."
        ),
    ]
    ranges: Annotated[
        bytes, Meta(description="A row for each entry in `kpis`: its expected low and high ends.")
    ]
    ues: Annotated[
        list[str], Meta(description="For a cell: up to 32 UEs that had incidents in it.")
    ] = []


class Incident(Struct, frozen=True, kw_only=True, gc=False):
    """The opening or the closing of a degradation."""

    id: Annotated[str, Meta(description="The same in both events, and in any repeat of them.")]
    event: Literal["open", "close"]
    ts: Annotated[int, Meta(description="When the event was decided, in the records' own time.")]
    since: Annotated[int, Meta(description="The first anomaly. Both are epoch milliseconds.")]
    cell: str
    ue: Ue
    severity: Annotated[
        Severity, Meta(description="Follows the depth, the duration and the UEs affected.")
    ]
    score: Annotated[float, Meta(description="The highest score so far.")]
    ues: Annotated[int, Meta(description="The most UEs that were affected at once.")]
    kpis: Annotated[
        list[Blame], Meta(description="The KPIs at the opening, the most affected first.")
    ]
    parent: Annotated[str | None, Meta(description="The id of its cell's incident.")] = None
    reason: Annotated[
        Literal["recovered", "silent", "state_lost", "accepted", "maintenance"] | None,
        Meta(description="Why it closed."),
    ] = None
    model: ModelId
    cause: Annotated[Cause, Meta(description="The probable cause. `close` has the final one.")] = (
        "unknown"
    )
    summary: Annotated[str, Meta(description="One sentence with the figures behind it.")] = ""
    excerpt: Excerpt | None = None

    @property
    def is_outage(self) -> bool:
        """Whether the cell has stopped reporting."""
        return self.ue is None and are_of_outage(self.kpis)


class KpiSummary(Struct, gc=False):
    """One KPI of a cell, in the units of the input."""

    value: Annotated[
        float | None,
        Meta(description="The total of a load, else the typical value. Null if not measured."),
    ]
    expected: Annotated[float | None, Meta(description="Null until there is a baseline.")]
    low: Annotated[float | None, Meta(description="The low end of the expected range.")]
    high: Annotated[float | None, Meta(description="The high end. Both are null if unknown.")]


class CellSummary(Struct, gc=False):
    """One cell over one interval: a second, or its period if that is longer. It has no UE ids."""

    ts: Annotated[int, Meta(description="The start of the interval, in epoch milliseconds.")]
    cell: str
    interval_ms: Annotated[int, Meta(description="The length of the interval.")]
    ues: Annotated[int, Meta(description="The UEs that reported in it.")]
    expected_ues: Annotated[float | None, Meta(description="Null until there is a baseline.")]
    score: Annotated[float, Meta(description="How much worse than expected; 1 is the threshold.")]
    learning: Annotated[bool, Meta(description="The cell is still learning its baselines.")]
    model: ModelId
    kpis: Annotated[dict[str, KpiSummary], Meta(description="By the name of the KPI.")]


class DeadLetter(Struct, kw_only=True):
    """A message that was refused, in whole or in part."""

    cause: Annotated[str, Meta(description="A fixed word, as in ranwatch_dead_letters_total.")]
    detail: Annotated[str, Meta(description="What was wrong, and the remedy.")]
    records: Annotated[int, Meta(description="How many of its records were refused for this.")]
    topic: str
    partition: int
    offset: int
    size: Annotated[int, Meta(description="Bytes in the whole message.")]
    key: str | None
    value: Annotated[
        str | None, Meta(description=r"Its first 64 KiB. A byte that is not UTF-8 reads \xNN.")
    ]
    frame: Annotated[
        bytes | None,
        Meta(description="For a frame, in place of `value`: its first 512 KiB in base64."),
    ] = None
