"""The messages of `ranwatch.control`. `actions.py` makes them, and the engine applies them.

All times are epoch milliseconds. An action is never changed: `undo` is one more action.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ranwatch import limits
from ranwatch.events import Blame

FORMAT_VERSION = 1
NOTE_LENGTH = 1000
LONGEST_MAINTENANCE_MS = 366 * 86_400_000
LONGEST_DAILY_MS = 12 * 3_600_000  # a longer incident is a change of level

Kind = Literal["acknowledge", "accept", "maintenance", "undo"]
Scope = Literal["level", "daily", "auto"]
_Id = Annotated[str, Meta(min_length=1, max_length=64)]
_Time = Annotated[int, Meta(ge=0, le=limits.LATEST_TS)]


class Action(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that an operator has said about one cell. Its key in Kafka is its id."""

    version: Literal[1]
    id: _Id
    kind: Kind
    ts: Annotated[_Time, Meta(description="When it was given, by the wall clock.")]
    cell: Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH)]
    note: Annotated[str, Meta(max_length=NOTE_LENGTH)] = ""
    incident: Annotated[_Id | None, Meta(description="For acknowledge and accept: its id.")] = None
    undoes: Annotated[_Id | None, Meta(description="For undo: the id of an action.")] = None
    scope: Annotated[
        Scope | None,
        Meta(
            description="For accept. `level`: at all times. `daily`: at that time of day. "
            "`auto`: a level, which becomes daily if the KPIs return within 12 hours."
        ),
    ] = None
    start: Annotated[
        _Time | None,
        Meta(
            description="In the records' own time: when the accepted incident began, or when "
            "maintenance begins. Maintenance with no start begins at `ts`, by the wall clock."
        ),
    ] = None
    last_start: Annotated[
        _Time | None,
        Meta(description="For accept: the `since` of the last of several incidents in a row."),
    ] = None
    duration_ms: Annotated[
        Annotated[int, Meta(ge=1, le=LONGEST_MAINTENANCE_MS)] | None,
        Meta(
            description="How long the maintenance lasts, or the accepted incident if that is known."
        ),
    ] = None
    kpis: Annotated[
        tuple[Blame, ...], Meta(description="For accept: the `kpis` of the incident.")
    ] = ()

    def __post_init__(self) -> None:
        needed = {
            "acknowledge": ["incident"],
            "accept": ["incident", "scope", "start"],
            "maintenance": ["duration_ms"],
            "undo": ["undoes"],
        }
        if self.scope == "daily":
            needed["accept"].append("duration_ms")
        for name in needed[self.kind]:
            if getattr(self, name) is None:
                raise ValueError(f"{self.kind} needs `{name}`")

    @property
    def is_by_wall_clock(self) -> bool:
        """Whether it is maintenance that began when it was given, and not in the records' time."""
        return self.kind == "maintenance" and self.start is None

    @property
    def span(self) -> tuple[int, int]:
        """The start and the end of maintenance, or of the accepted incident."""
        start = self.ts if self.start is None else self.start
        return start, start + (self.duration_ms or 0)
