"""An incident's severity follows its depth, its duration and the UEs affected."""

from ranwatch.events import Severity

_DEEP_FOR_CELL, _DEEP_FOR_UE = 2.0, 3.0  # scores
_LONG_MS, _LONG_PERIODS = 900_000, 6  # an incident that lasts for both is one step more severe
_SEVERITIES: tuple[Severity, ...] = ("minor", "major", "critical")


def long_ms(period_ms: float) -> float:
    return max(_LONG_MS, _LONG_PERIODS * period_ms)


def severity(of_cell: bool, score: float, ues: int, is_long: bool) -> Severity:
    if not of_cell:
        return "major" if score >= _DEEP_FOR_UE or is_long else "minor"
    step = (score >= _DEEP_FOR_CELL) + is_long + (ues != 1 or score >= _DEEP_FOR_UE)
    return _SEVERITIES[min(step, 2)]
