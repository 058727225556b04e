"""Each cell's current or last incident, as gauges.

An id or a sentence in a label would make a new series for every incident. So both are exported as
numbers, with only the sentence's fixed words in labels, and the alert rules put them together.
"""

import math
import re
from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily

from ranwatch.events import Incident

SUMMARY_PARTS = 5  # a summary has at most four figures
_FIGURE = re.compile(
    r"(?:(?<= is )|(?<= was )|(?<= had )|(?<=stuck at )|(?<=\(expected ))"
    r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"
)


def parts(summary: str) -> list[tuple[str, float]]:
    """Pairs of words and the figure that follows them, or NaN."""
    pieces = _FIGURE.split(summary, SUMMARY_PARTS - 1)
    texts = pieces[::2] + [""] * SUMMARY_PARTS
    figures = [*map(float, pieces[1::2]), *[math.nan] * SUMMARY_PARTS]
    return list(zip(texts, figures, strict=False))[:SUMMARY_PARTS]


def families(shown: Mapping[str, tuple[Incident, float]]) -> Iterator[GaugeMetricFamily]:
    """`shown` has each cell's incident, and the epoch seconds at which it was last open."""
    seen = _family(
        "seen_timestamp_seconds",
        "When the cell's latest incident or outage was last open, with its cause and severity.",
        "cause",
        "severity",
    )
    ues = _family("ues", "The most UEs that it has affected at once.")
    halves = _family("id", "The first and the last 32 bits of its id.", "half")
    summary = _family(
        "text", "Its summary: each part's words, and the figure that follows.", "part", "text"
    )
    for cell, (incident, at) in shown.items():
        seen.add_metric([cell, incident.cause, incident.severity], at)
        ues.add_metric([cell], incident.ues)
        for half, digits in enumerate((incident.id[:8], incident.id[8:])):
            halves.add_metric([cell, str(half)], int(digits, 16))
        for part, (text, figure) in enumerate(parts(incident.summary)):
            summary.add_metric([cell, str(part), text], figure)
    yield from (seen, ues, halves, summary)


def _family(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"ranwatch_incident_{name}", text, labels=["cell", *labels])
