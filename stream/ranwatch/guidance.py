"""What each cause means, and what to check next. The console, the report and the docs share it."""

from typing import NamedTuple

from ranwatch.events import Cause


class Guidance(NamedTuple):
    title: str
    signs: str
    checks: tuple[str, ...]


GUIDANCE: dict[Cause, Guidance] = {
    "interference": Guidance(
        "Interference",
        "Signal quality fell or noise rose, and the received power did not change.",
        (
            "See whether nearby cells are affected too. If so, look for an outside transmitter.",
            "Check the noise for each PRB, or scan the band.",
            "Check the cell's time synchronisation, and recent changes to its neighbours.",
        ),
    ),
    "coverage": Guidance(
        "Coverage loss",
        "The received power fell, usually together with signal quality.",
        (
            "For a cell, check the radio unit's alarms, its transmit power and the antenna's VSWR.",
            "Look for a recent change of tilt, azimuth or power.",
            "For one UE, it has probably moved indoors or to the cell's edge. Check its handovers.",
        ),
    ),
    "congestion": Guidance(
        "Congestion",
        "Queues or delay grew while resources ran short, and the radio link is normal.",
        (
            "Check the cell's PRB usage and number of UEs, and look for a few heavy users.",
            "See whether a nearby cell is down, so that this one carries its traffic.",
            "Check the scheduler's and the slices' limits, or move UEs to another carrier.",
        ),
    ),
    "transport": Guidance(
        "Transport problem",
        "Delay or packet loss rose, while the radio link and the use of resources are normal.",
        (
            "See whether cells on the same backhaul link are affected too.",
            "Measure loss and delay on F1 and N3, and check the ports' error counters.",
            "Check the load of the CU and the UPF.",
        ),
    ),
    "outage": Guidance(
        "Outage",
        "The cell stopped reporting, its availability fell, or its UEs left.",
        (
            "Check the site's power, the gNB's alarms and whether the cell is locked.",
            "If only the reports stopped, check the collector and its link to Kafka.",
            "Look for planned work on the site.",
        ),
    ),
    "no_traffic": Guidance(
        "No traffic",
        "The cell reports and its radio link is normal, but it carries far less than usual.",
        (
            "Make a test call. If the cell is up and serves nobody, restart it.",
            "Check the user plane: the N3 tunnel, the UPF and recent routing changes.",
            "Rule out a holiday or a closed venue.",
        ),
    ),
    "measurement": Guidance(
        "Measurement problem",
        "A KPI is stuck or missing. The service itself may be fine.",
        (
            "Check the collector, and the gNB's measurement settings.",
            "Look for a software upgrade that renamed or removed the KPI.",
        ),
    ),
    "unknown": Guidance(
        "Unknown cause",
        "The KPIs of this feed do not point to one cause.",
        (
            "Compare the affected KPIs with their expected ranges, and see which changed first.",
            "Look for other cells with an incident at the same time, and for recent changes.",
        ),
    ),
}
