"""Finds the probable causes of many incidents at once, and writes their summaries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine.causes import cause_rules
from ranwatch.engine.causes.symptoms import Symptoms, columns_by_sign
from ranwatch.engine.detection.levels import FAILED_SHARE, IN_USE, SHARE, SHARE_OF_BOTH, SHORTFALL
from ranwatch.events import Blame, Cause
from ranwatch.kpis.signals import Signal

_CITED = 2  # figures in a summary
_AS_PERCENT = (SHARE, SHARE_OF_BOTH, FAILED_SHARE, IN_USE)


class Diagnosis(NamedTuple):
    """A list for each field, with an entry for each incident."""

    causes: list[Cause]
    summaries: list[str]  # empty where no rule has figures to give


class Diagnoser:
    def __init__(self, manifest: Manifest, signals: np.ndarray) -> None:
        self._signals = signals
        self._columns = columns_by_sign(manifest.signals)
        self._names = [signal.name for signal in manifest.signals]
        is_delay = np.array([signal.kind == "delay" for signal in manifest.signals], bool)
        is_drain_time = is_delay & (signals["form"] == SHARE)  # a buffer divided by its rate
        self._is_percent = np.isin(signals["form"], _AS_PERCENT) & ~is_drain_time
        self._wordings = list(map(_wording, manifest.signals, self._is_percent))

    def diagnose(self, findings: np.ndarray) -> Diagnosis:
        """`findings` is (n, signals) TALLY."""
        symptoms = Symptoms(findings, self._signals, self._columns)
        decided = cause_rules.decide(symptoms)
        summaries = np.full(len(findings), "", object)
        for number in np.unique(decided).tolist():
            rule, rows = cause_rules.RULES[number], np.flatnonzero(decided == number)
            if not rule.cites:
                continue
            cited = np.array([symptoms.leading(sign, rows) for sign in rule.cites])
            order = np.argsort(cited < 0, axis=0, kind="stable")
            cited = np.take_along_axis(cited, order, axis=0)[:_CITED]
            # Incidents that cite the same signals share one template.
            keys = (cited[0] + 1) * (len(self._names) + 1) + cited[-1] + 1
            for key in np.unique(keys).tolist():
                alike = keys == key
                signals = [it for it in cited[:, alike.argmax()].tolist() if it >= 0]
                summaries[rows[alike]] = self._sentences(rule, signals, findings, rows[alike])
        names = [rule.cause for rule in cause_rules.RULES]
        return Diagnosis(list(map(names.__getitem__, decided.tolist())), summaries.tolist())

    def _sentences(
        self, rule: cause_rules.Rule, signals: list[int], findings: np.ndarray, rows: np.ndarray
    ) -> list[str]:
        figures = [
            self._quantity(signal, findings[field][rows, signal])
            for signal in signals
            for field in ("level", "expected")
        ]
        if rule.cause == "measurement":
            start, was_measured = f"{rule.opening}: {self._names[signals[0]]} is", figures[0]
            is_stuck = (findings["weight"][rows, signals[0]] > 0).tolist()
            return [
                f"{start} stuck at {value:.12g}." if stuck else f"{start} missing."
                for value, stuck in zip(was_measured, is_stuck, strict=True)
            ]
        parts = ", and ".join(self._wordings[signal] for signal in signals)
        template = f"{rule.opening}: {parts}."
        return [template % values for values in zip(*figures, strict=True)]

    def _quantity(self, index: int, levels: np.ndarray) -> list[float]:
        """Converts levels to the units that `_wording` uses for the signal."""
        signal = self._signals[index]
        quantity = signal["sign"] * np.sign(levels) * np.abs(levels.astype(float)) ** signal["root"]
        if signal["root"] > 1:
            quantity = np.maximum(quantity, 0)
        if signal["form"] in (SHORTFALL, FAILED_SHARE):
            quantity = (signal["constant"] if signal["form"] == SHORTFALL else 1) - quantity
        return list(round_figures(quantity * (100 if self._is_percent[index] else 1)).tolist())


def _wording(signal: Signal, is_percent: bool) -> str:
    """A template for the observed and the expected figure."""
    name, other = (text.replace("%", "%%") for text in (signal.name, signal.other or ""))
    if signal.form == "in_use":
        return "the share of UEs with traffic is %.12g%% (expected %.12g%%)"
    if signal.form == "ues":
        return "the number of UEs is %.12g (expected %.12g)"
    if is_percent:
        whole = "the attempts" if signal.form == "share_of_both" else other
        return f"{name} is %.12g%% of {whole} (expected %.12g%%)"
    return f"{name} is %.12g (expected %.12g)"


def summary_of_blame(kpis: Sequence[Blame]) -> str:
    """The summary of an incident that no rule explains."""
    return f"{cause_rules.RULES[-1].opening}: {' and '.join(map(_in_words, kpis[:_CITED]))}."


def _in_words(kpi: Blame) -> str:
    if kpi.observed is None:
        return f"{kpi.name} is missing"
    if kpi.stuck:
        return f"{kpi.name} is stuck at {kpi.observed:.12g}"
    return f"{kpi.name} was {kpi.observed:.12g} (expected {kpi.expected:.12g})"


def round_figures(values: np.ndarray) -> np.ndarray:
    """Rounds to three significant figures, or five near 100%. What is not finite becomes 0."""
    values = np.where(np.isfinite(values), values, 0.0).astype(np.float64)
    short = _rounded(values, 3)
    is_near_whole = (short == 1) | (short == 100)
    short[is_near_whole] = _rounded(values[is_near_whole], 5)
    return short + 0.0  # turns -0.0 into 0.0


def _rounded(values: np.ndarray, figures: int) -> np.ndarray:
    """Only whole powers of ten are exact, so it divides by one or multiplies by one."""
    places = figures - 1 - np.floor(np.log10(np.maximum(np.abs(values), 1e-290)))
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    return np.rint(values * up / down) * down / up
