"""Incidents as a table, and as plain lines. Times are in UTC."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from rich.box import SIMPLE_HEAD
from rich.table import Column, Table
from rich.text import Text

from ranwatch.events import Incident
from ranwatch.terminal import printable

_STYLES = {"critical": "bold red", "major": "red", "minor": "yellow"}


def in_order(incidents: Iterable[Incident]) -> list[Incident]:
    """The open ones of cells, then of UEs, then the closed ones; the newest first in each."""
    return sorted(incidents, key=lambda i: (2 if i.event == "close" else bool(i.ue), -i.ts))


def headline(incidents: list[Incident]) -> list[Incident]:
    """The incidents in order, without those of UEs that are part of a cell's incident."""
    state = {incident.id: incident.event for incident in incidents}
    return in_order(i for i in incidents if state.get(i.parent or "") not in ("open", i.event))


def table(
    shown: list[Incident], everything: Iterable[Incident], time_format: str, with_ids: bool = False
) -> Table:
    # A UE can have several incidents within one of its cell's.
    members = Counter(parent for parent, _ in {(it.parent, it.ue) for it in everything if it.ue})
    fixed = ("state", "severity", "cell", "who", "since (UTC)")
    columns = [Column(name, overflow="fold") for name in (*fixed, "probable cause")]
    if with_ids:
        columns.append(Column("id", no_wrap=True))
    result = Table(*columns, box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for incident in shown:
        cells = [
            _state(incident),
            incident.severity,
            incident.cell,
            _who(incident, members[incident.id]),
            _time(incident.since, time_format),
            _why(incident),
        ]
        if with_ids:
            cells.append(incident.id[:8])
        result.add_row(
            *(Text(printable(cell)) for cell in cells),
            style=_STYLES[incident.severity] if incident.event == "open" else "dim",
        )
    return result


def line(incident: Incident) -> str:
    where = f"cell {incident.cell}, {_who(incident, 0)}"
    what = _why(incident)
    if incident.event == "close":
        what = f"{_state(incident)}. {what}"
    when = _time(incident.ts, "%H:%M:%S")
    return printable(f"{when} incident {incident.event} ({incident.severity}) {where}: {what}")


def _why(incident: Incident) -> str:
    """A summary begins with the cause. An event of an earlier version has none."""
    if incident.summary:
        return incident.summary
    if incident.is_outage:
        return "outage: the cell stopped reporting"
    return "; ".join(map(str, incident.kpis))


def _state(incident: Incident) -> str:
    if incident.event == "open":
        return "open"
    lasted = timedelta(seconds=max(round((incident.ts - incident.since) / 1000), 0))
    return f"{(incident.reason or 'closed').replace('_', ' ')} after {lasted}"


def _who(incident: Incident, members: int) -> str:
    if incident.ue is not None:
        return f"UE {incident.ue}"
    ues = max(incident.ues, members)
    return {0: "whole cell", 1: "1 UE"}.get(ues, f"{ues} UEs")


def _time(ts: int, time_format: str) -> str:
    return datetime.fromtimestamp(ts / 1000, UTC).strftime(time_format)
