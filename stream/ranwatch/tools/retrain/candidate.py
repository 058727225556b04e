"""Decides whether there is enough data for a model, and trains one."""

import math
from dataclasses import dataclass, fields, replace

import msgspec
import numpy as np

from ranwatch import training_extra
from ranwatch.bundle.contents import Bundle
from ranwatch.bundle.manifest import Manifest
from ranwatch.bundle.store import BASELINES, with_checksums
from ranwatch.codecs import names
from ranwatch.codecs.durations import format_duration
from ranwatch.codecs.layout import listed, quoted
from ranwatch.engine import layouts
from ranwatch.engine.baselines.stored import StoredCell
from ranwatch.errors import TrainingError
from ranwatch.retrain_settings import FirstModelSettings
from ranwatch.tools.retrain.dataset import Dataset
from ranwatch.training_settings import TrainingSettings

_SHORTEST_MS, _FEWEST_PERIODS = 60_000, 48  # the second is the time that a new cell learns for
_FEWEST_RECORDS, _FEWEST_WINDOWS = 150, 60  # training's own minimum, with room for what it drops
_WINDOWS = TrainingSettings.window, 16, 8, 4, 2
_WITH_HELD_OUT = 4 / 3
_RAREST_KPI = 0.001  # of the records; a rarer name is a stray message's


class NotEnoughData(TrainingError):
    def __init__(self, text: str, more_ms: float) -> None:
        super().__init__(text)
        self.more_ms = more_ms  # NaN if that cannot be told


@dataclass(frozen=True)
class Plan:
    training: Dataset
    held_out: Dataset | None  # there is no model to compare the first with
    settings: TrainingSettings
    is_thinned: bool


def plan(data: Dataset, live: Manifest | None, first: FirstModelSettings, share: float) -> Plan:
    """Raises NotEnoughData. `share` is that of the feed which the sample keeps."""
    if live:
        known = {field.name for field in fields(TrainingSettings)}
        given = {k: v for k, v in live.trained_on.get("settings", {}).items() if k in known}
        # The kinds are the manifest's. A given kind may name a setting, which is not sampled.
        given["kpi_kind"] = [
            setting
            for setting in given.get("kpi_kind") or []
            if names.find(live.kpis, setting.rpartition("=")[0].strip(), typed=True)
        ]
        # A live feed may hold faults, even if the live model's capture had none.
        settings = replace(TrainingSettings(**given), window=live.window, keep_all=False)
        _check_enough(data, live.window, _WITH_HELD_OUT, share)
        return Plan(*data.split(), settings, share < 1)
    # UEs may stay for only a few periods of a slow feed, and then a long window never fills.
    fewest = max(_FEWEST_WINDOWS, int(data.is_normal.sum()) / 20)
    fitting = (window for window in _WINDOWS if data.full_windows(window) >= fewest)
    window = first.window or next(fitting, _WINDOWS[-1])
    _check_enough(data, window, 1, share)
    settings = TrainingSettings(window=window, kpi_kind=first.kpi_kind)
    return Plan(data.with_kpis(_first_kpis(data, first)), None, settings, share < 1)


def _check_enough(data: Dataset, window: int, factor: float, share: float) -> None:
    records, covered_ms = int(data.is_normal.sum()), data.covered_ms()
    left_out = data.left_out
    aside = f" {left_out:,} more are left out, for incidents or maintenance." if left_out else ""
    aside += f" It keeps {share:.1%} of the feed: see --sample-mb." if share < 1 else ""
    if not data.full_windows(2):
        raise NotEnoughData(
            f"Not enough data yet: {data.sources[0]} has given {records:,} normal records.{aside} "
            f"A model needs {format_duration(factor * _SHORTEST_MS)} or "
            f"{round(factor * _FEWEST_PERIODS)} periods of the feed, whichever is longer.",
            math.nan,
        )
    needed_ms = factor * max(_SHORTEST_MS, _FEWEST_PERIODS * data.period_ms)
    # A thinned sample holds little of each cell's time, however long it has been collecting.
    seen_ms = covered_ms if share == 1 else np.ptp(data.rows["ts"][data.is_normal])
    rate, windows = records / max(seen_ms, covered_ms), data.full_windows(window)
    lacking_ms = {
        f"{format_duration(needed_ms)} of the feed": needed_ms - seen_ms,
        f"{factor * _FEWEST_RECORDS:.0f} records": (factor * _FEWEST_RECORDS - records) / rate,
        f"{factor * _FEWEST_WINDOWS:.0f} full windows of {window} records, and has {windows}": (
            (factor * _FEWEST_WINDOWS - windows) / rate
            + (0 if windows else max(window * data.period_ms - covered_ms, 0))
        ),
    }
    need, more_ms = max(lacking_ms.items(), key=lambda it: it[1])
    if more_ms > 1e-6 * data.period_ms:
        more_ms = math.ceil(more_ms / data.period_ms - 1e-6) * data.period_ms
        raise NotEnoughData(
            f"Not enough data yet: about {format_duration(more_ms)} more is needed. The sample has "
            f"{records:,} normal records over {format_duration(covered_ms)}.{aside} A model needs "
            f"{need}.",
            more_ms,
        )


def _first_kpis(data: Dataset, first: FirstModelSettings) -> list[str]:
    def named(flag: str, text: str | None) -> list[str]:
        found = {name: names.find(data.kpis, name, typed=True) for name in listed(text)}
        if unknown := [name for name, kpi in found.items() if not kpi]:
            raise TrainingError(
                f'{flag} "{unknown[0]}" does not name exactly one of the KPIs on '
                f"{data.sources[0]}: {quoted(data.kpis)}."
            )
        return list(dict.fromkeys(filter(None, found.values())))

    counts = data.measured()
    # A cell's own records may be far fewer than those of its UEs.
    own = np.count_nonzero((data.rows["ue"] == 0) & data.is_normal)
    fewest = max(2, min(_RAREST_KPI * data.records, own / 2 or math.inf))
    usual = [name for name, count in counts.items() if count >= fewest]
    excluded = named("--exclude", first.exclude)
    if kpis := [name for name in named("--kpis", first.kpis) or usual if name not in excluded]:
        return kpis
    raise TrainingError(f"No KPI of {data.sources[0]} is left to train on. Check --exclude.")


def train(plan: Plan, live: Manifest | None) -> tuple[Bundle, dict[str, bytes]]:
    """The candidate, and all of its files."""
    if live and "classifier.onnx" in live.checksums:
        raise TrainingError(
            f"Model {live.id} has a classifier, from `train --label`. The feed has no labels, so a "
            "new model would lack it. Train again by hand, or once without --label."
        )
    bundle, graphs = training_extra.fit(plan.training, plan.settings, live)
    baselines = bundle.baselines
    if plan.is_thinned:
        cells = {name: _never_silent(cell) for name, cell in baselines.cells.items()}
        baselines = msgspec.structs.replace(baselines, cells=cells)
    manifest, files = with_checksums(
        bundle.manifest, graphs | {BASELINES: msgspec.msgpack.encode(baselines)}
    )
    return replace(bundle, manifest=manifest, baselines=baselines), files


def _never_silent(cell: StoredCell) -> StoredCell:
    """Clears the learned silences: the sample's gaps would hide the cell's real outages."""
    state = np.frombuffer(cell.arrays["cells"], layouts.STATE).copy()
    state["usual_silences"] = state["usual_silence_ms"] = 0
    return msgspec.structs.replace(cell, arrays=cell.arrays | {"cells": state.tobytes()})
