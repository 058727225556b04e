"""The rules that give an incident its probable cause. The first rule that holds decides.

A rule reads *signs*, such as "power" or "queue", and so works with any feed's KPIs.
`kpis/fault_signs.py` lists them. Each test is (n,) bool, for n incidents.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ranwatch.engine.causes.symptoms import Symptoms
from ranwatch.events import Cause


class Rule(NamedTuple):
    cause: Cause
    holds: Callable[[Symptoms], np.ndarray]
    opening: str  # how the summary begins
    cites: tuple[str, ...]  # the first two of these signs that the feed has give its figures


def _radio_is_normal(s: Symptoms) -> np.ndarray:
    """Block errors come in bursts, so a few say little beside a far worse service."""
    has_errors = s.worse("block_errors") & (s.size("block_errors") > s.size("service") / 3)
    return ~s.worse("power", "quality", "noise") & ~has_errors


def _leads(s: Symptoms, sign: str) -> np.ndarray:
    """A slight change in the radio link does not explain a far worse service."""
    return s.worse(sign) & ((s.size(sign) >= 1) | (s.size(sign) >= s.size("service") / 2))


def _service_is_worse(s: Symptoms) -> np.ndarray:
    return s.worse("delay", "throughput", "loss", "failures")


def _lost_its_traffic(s: Symptoms) -> np.ndarray:
    return s.gone("in_use") | (s.halved("demand") & (s.size("demand") >= 1))


def _is_of_cell_counters(s: Symptoms) -> np.ndarray:
    """Then the resources are those of the whole cell, and fewer in use mean that more are free."""
    return (s.has("users") | s.has("availability")) & ~s.has("ues")


def _is_starved(s: Symptoms, factor: float) -> np.ndarray:
    """The queues hold this many times as much data for each resource that they get."""
    is_short = (s.ratio("resources") < 0.85) & (s.size("loss") <= s.size("delay"))
    is_short &= ~_is_of_cell_counters(s)
    return is_short & (s.ratio("queue") >= np.fmax(factor * s.ratio("resources"), 0.9))


def _carries_nothing(s: Symptoms) -> np.ndarray:
    return s.gone("in_use") | s.gone("resources")


def _rules_out_congestion(s: Symptoms) -> np.ndarray:
    """Less traffic is no sign of congestion beside packet loss, which makes senders slow down."""
    is_steady = s.normal("resources") | (~s.has("resources") & s.normal("traffic"))
    loss_leads = s.size("loss") > 2 * s.size("delay")
    may_be_full = s.rising("queue", "resources", "users") | _is_starved(s, 1.3)
    has_room = s.has("resources") & _is_of_cell_counters(s)
    return ~may_be_full & (s.has("queue") | is_steady | loss_leads | has_room)


RULES = (
    Rule(
        "outage",
        lambda s: s.worse("availability") & (s.size("availability") >= s.size("radio") / 2),
        "Probable outage",
        ("availability", "users", "traffic"),
    ),
    Rule(
        "outage",
        lambda s: s.gone("users") & ~s.normal("availability") & ~s.worse("noise"),
        "Probable outage",
        ("users", "traffic"),
    ),
    Rule(
        "outage",
        lambda s: s.worse("power") & s.gone("in_use") & s.in_feed("resources"),
        "Probable outage of the radio",
        ("in_use", "power"),
    ),
    Rule(
        "measurement",
        lambda s: s.worse("lost") & (s.size("not_lost") < 1.2) & ~_lost_its_traffic(s),
        "Probable measurement problem",
        ("lost",),
    ),
    Rule(
        "congestion",
        lambda s: s.higher("users") & _service_is_worse(s) & (s.size("radio") < 1),
        "Probable congestion",
        ("service", "crowding"),
    ),
    Rule(
        "coverage",
        lambda s: (
            _leads(s, "power")
            & (s.size("power") >= s.size("noise"))
            & (s.size("power") >= s.size("quality") / 3)
            & (s.worse("quality", "block_errors") | (s.size("power") >= 1.2))
        ),
        "Probable coverage loss",
        ("power", "quality", "block_errors"),
    ),
    Rule(
        "interference",
        lambda s: _leads(s, "noise") & (s.size("noise") >= 1.5 * s.size("power")),
        "Probable interference",
        ("measured_noise", "quality", "power"),
    ),
    Rule(
        "interference",
        lambda s: _leads(s, "quality") & s.has("power") & (s.size("power") < s.size("quality") / 3),
        "Probable interference",
        ("quality", "power"),
    ),
    Rule(
        "no_traffic",
        lambda s: (
            _lost_its_traffic(s)
            & ~s.worse("power", "quality", "noise", "delay", "loss")
            & (~s.higher("queue") | _carries_nothing(s))
            & ~s.higher("resources", "users")
            & (s.halved("resources") | s.halved("in_use") | ~s.has("resources"))
            & (s.normal("availability") | ~s.halved("users"))
        ),
        "Probably no traffic reaches the cell",
        ("demand", "users"),
    ),
    Rule(
        "congestion",
        lambda s: _radio_is_normal(s) & _service_is_worse(s) & s.higher("queue"),
        "Probable congestion",
        ("service", "queue"),
    ),
    Rule(
        "congestion",
        lambda s: _radio_is_normal(s) & _service_is_worse(s) & s.higher("resources"),
        "Probable congestion",
        ("service", "crowding"),
    ),
    Rule(
        "congestion",
        lambda s: (
            _radio_is_normal(s)
            & s.worse("delay")
            & s.lower("resources")
            & ~_is_of_cell_counters(s)
            & ~s.has("queue")
            & ~s.worse("loss")
        ),
        "Probable congestion",
        ("delay", "resources"),
    ),
    Rule(
        "congestion",
        lambda s: _radio_is_normal(s) & s.worse("delay") & _is_starved(s, 1.6),
        "Probable congestion",
        ("delay", "resources"),
    ),
    Rule(
        "transport",
        lambda s: _radio_is_normal(s) & s.worse("delay", "loss") & _rules_out_congestion(s),
        "Probable transport problem",
        ("delay_or_loss", "resources", "queue", "traffic"),
    ),
    Rule(
        "unknown",
        lambda s: s.worse("quality") & ~s.has("power"),
        "Interference or coverage loss (no received power was measured to tell which)",
        ("quality",),
    ),
    Rule("unknown", lambda s: s.always, "Cause unknown", ()),
)


def decide(symptoms: Symptoms) -> np.ndarray:
    """(n,) positions in RULES."""
    return np.array([rule.holds(symptoms) for rule in RULES]).argmax(axis=0)
