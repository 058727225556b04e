"""From a record's values to each signal's level, and back to the KPI's own units."""

import math
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.layouts import SIGNAL
from ranwatch.kpis.fault_signs import sign_of
from ranwatch.kpis.signals import Form, Signal, Zero

PLAIN, SHORTFALL, SHARE, SHARE_OF_BOTH, FAILED_SHARE, PER, DIFFERENCE = range(7)
LIGHT_LOAD, IN_USE, UES, MODELS = range(7, 11)
_MEASURED, _IDLE, _IDLE_WITHOUT_TRAFFIC = range(3)
_LARGEST = 1e18  # keeps a level's fourth power finite, and its tail within float32


def table(signals: Sequence[Signal], kpis: Sequence[str]) -> np.ndarray:
    """(F,) SIGNAL"""
    # The loop checks no index, so a manifest must not give it one that is out of range.
    forms = [signal.form for signal in signals]
    if [signal.kpi for signal in signals[: len(kpis)]] != kpis or forms[-2:] != ["ues", "models"]:
        raise ValueError("its signals do not match its KPIs")
    rows = np.zeros(len(signals), SIGNAL)
    for row, signal in zip(rows, signals, strict=True):
        for field in ("kpi", "other", "traffic"):
            name = getattr(signal, field)
            row[field] = -1 if name is None else kpis.index(name)
        tries, row["tries_factor"] = signal.tries or (None, 1.0)
        row["tries"] = -1 if tries is None else kpis.index(tries)
        # With no coverage KPI, only poor quality can show a fault in a UE's first records.
        row["between_ues"] = 8 if any(it.kind == "coverage" for it in signals) else 3
        for field in ("root", "spared", "constant", "material", "relative", "pages"):
            row[field] = getattr(signal, field)
        for field in ("none", "surge", "stuck_after", "missing_after"):
            value = getattr(signal, field)
            row[field] = np.inf if value is None else value
        row["form"] = get_args(Form).index(signal.form)
        row["zero"] = get_args(Zero).index(signal.zero)
        row["sign"] = -1 if signal.worse == "low" else 1
        row["rests"] = (*signal.rests, np.inf, np.inf, np.inf)[:3]
        row["two_sided"] = signal.worse == "either"
        row["is_load"], row["is_unknown"] = signal.kind == "load", signal.kind == "unknown"
        row["is_cause"] = signal.kind in ("coverage", "noise", "success")
        row["is_power"] = sign_of(signal) == "power"
        row["is_sporadic"] = signal.kind == "errors" or (
            signal.kind == "success" and not signal.is_availability
        )
        row["by_position"] = signal.kind in ("coverage", "quality")
        row["by_load"] = signal.kind in ("quality", "errors", "delay", "unknown")
    return rows


@inlined
def level_of(signal: Any, quantity: float) -> float:
    size = min(abs(quantity), _LARGEST)
    for _ in range(signal.root // 2):  # of two ifs, the compiler would always take both roots
        size = math.sqrt(size)
    return signal.sign * math.copysign(size, quantity)


@compiled
def quantity_of(signal: Any, level: float) -> float:
    size = abs(level)
    if signal.root > 1:
        size *= size
    if signal.root > 2:
        size *= size
    return math.copysign(size, signal.sign * level)


@inlined
def measure(signal: Any, values: np.ndarray) -> float:
    """The level of a signal that is made of KPIs. NaN where the record holds no measurement."""
    x = values[signal.kpi]
    if not math.isfinite(x) or abs(x - signal.none) < 1e-3:
        return math.nan
    is_idle = signal.zero == _IDLE_WITHOUT_TRAFFIC and not values[signal.traffic] > 0
    if x == 0 and (signal.zero == _IDLE or is_idle):
        return math.nan
    if signal.is_load and x < 0:
        return math.nan
    spared = signal.spared
    if signal.tries >= 0:
        tries = values[signal.tries] * signal.tries_factor
        spared = spared / tries if tries >= 0 else 0.0
    if signal.form == PLAIN:
        return level_of(signal, max(x - spared, 0.0) if spared > 0 else x)
    if signal.form == IN_USE:
        return level_of(signal, 1.0 if x > 0 else 0.0)
    if signal.form == SHORTFALL:
        return level_of(signal, max(signal.constant - x - spared, 0.0))
    other = values[signal.other]
    if not math.isfinite(other):
        return math.nan
    if signal.form == DIFFERENCE:  # whose other KPI is an RSRP
        is_measured = other != 0 and abs(other + 99.9) > 1e-3
        return level_of(signal, x - other) if is_measured else math.nan
    if signal.form == LIGHT_LOAD:
        return level_of(signal, x) if 0 < other <= signal.constant else math.nan
    if signal.form == PER:
        return level_of(signal, x / other) if other >= signal.constant else math.nan
    if other < 0 or (other == 0 and x == 0):
        return math.nan
    if signal.form == FAILED_SHARE:
        x = max(other - x, 0.0)
    elif signal.form == SHARE_OF_BOTH:
        other += abs(x)
    return level_of(signal, max(x - spared, 0.0) / (other + signal.constant))


@compiled
def value_of(signal: Any, level: float, values: np.ndarray) -> float:
    """The KPI's value that would give this level, beside the record's other values."""
    quantity = quantity_of(signal, level)
    if signal.root > 1 and quantity < 0:
        quantity = 0.0
    if signal.form == SHORTFALL:
        return signal.constant - quantity
    if signal.other < 0 or signal.form == LIGHT_LOAD:
        return quantity
    other = values[signal.other]
    if signal.form == DIFFERENCE:
        return quantity + other
    if signal.form == PER:
        return quantity * other
    share = quantity * (other + signal.constant)
    if signal.form == SHARE_OF_BOTH:
        failed = values[signal.kpi]
        return share + quantity * failed if failed >= 0 else share / max(1 - quantity, 0.01)
    return other - share if signal.form == FAILED_SHARE else share


@compiled
def material_step(signal: Any, level: float, relative: float, least: float) -> float:
    """How far from this level the smallest change lies that can be an anomaly."""
    quantity = quantity_of(signal, level)
    change = max(signal.material, least, relative * abs(quantity))
    return max(level_of(signal, quantity + signal.sign * change) - level, 1e-12)
