"""Why the engine refused a record, in words for a person."""

from collections.abc import Iterator

import numpy as np

from ranwatch import limits
from ranwatch.codecs.wire import Refusal
from ranwatch.engine.series.tracker import RecordStatus

_DETAILS = {
    RecordStatus.LATE: (
        "The record was sent before, or it came too late to be sorted in, or it is a part of a "
        "record that was already scored."
    ),
    RecordStatus.REPEATED: (
        "The record has the same ts as the last of its series. Either it was sent twice, or the "
        "timestamps are coarser than the reporting period: then send whole milliseconds."
    ),
    RecordStatus.TOO_MANY_SERIES: (
        f"{limits.SERIES:,} series are live in this partition, which is the limit. "
        "Spread the cells over more partitions."
    ),
    RecordStatus.TOO_MANY_CELLS: (
        f"{limits.CELLS:,} cells are live in this partition, which is the limit. Add partitions."
    ),
    RecordStatus.ID_TOO_LONG: (
        f"The name of a cell or a UE may have at most {limits.ID_LENGTH} characters."
    ),
}
CAUSES = tuple(status.name.lower() for status in _DETAILS)


def refused(status: np.ndarray) -> Iterator[tuple[np.ndarray, str, str]]:
    """For each cause of refusal in a batch: the records' positions, the cause and its detail."""
    if status.max(initial=0) > RecordStatus.HEARTBEAT.value:
        for kind, detail in _DETAILS.items():
            if len(rows := np.flatnonzero(status == kind.value)):
                yield rows, kind.name.lower(), detail


def refusals_of(status: np.ndarray, message: np.ndarray) -> list[Refusal]:
    """Like `refused`, by message. `message` has the position of each record's message."""
    return [
        Refusal(position, cause, detail)
        for rows, cause, detail in refused(status)
        for position in message[rows].tolist()
    ]
