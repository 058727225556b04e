"""What `ranwatch inspect` says: how a capture was understood, and what the engine would keep."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

import numpy as np

from ranwatch.capture.opening import Capture
from ranwatch.codecs import durations
from ranwatch.codecs.refusals import CAUSES, refused
from ranwatch.engine.series.scaling import Scaling
from ranwatch.engine.series.tracker import Tracker
from ranwatch.kpis.catalogue import look_up
from ranwatch.kpis.classification import KpiClassifier
from ranwatch.kpis.signals import Kind


def inspected(
    capture: Capture,
    window: int,
    gap_ms: float,
    given: Mapping[str, Kind],
    counters: Collection[str] | None = None,
) -> dict[str, Any]:
    """The facts that `--json` prints. `given` kinds and known `counters` replace those found."""
    # Windows fill by time alone, so the tracker needs no values.
    tracker = Tracker(window, gap_ms, Scaling(median=[0], width=[1], offset=[0], spread=[1]))
    missing = np.zeros(len(capture.kpis), np.int64)
    classifier = KpiClassifier(capture.kpis, given)
    count: Counter[str] = Counter()
    for records in capture.batches():
        tracked = tracker.push(replace(records, values=np.zeros((len(records), 1))))
        count["full"] += int((tracked.windows.filled >= window).sum())
        count.update({cause: len(rows) for rows, cause, _ in refused(tracked.status)})
        missing += np.isnan(records.values[~records.heartbeat]).sum(axis=0)
        classifier.add(records)
        if records.label is not None:
            count["labelled"] += int(np.isfinite(records.label).sum())
            count["anomalous"] += int((records.label == 1).sum())
    survey, files = capture.survey, capture.files
    gaps = {step: number for step, number in survey.steps.items() if step > gap_ms}
    heartbeats = sum(file.heartbeats for file in files)
    low, high = (np.where(np.isnan(it), None, it) for it in (classifier.low, classifier.high))
    return {
        "files": capture.sources,
        "formats": list(dict.fromkeys(file.format for file in files if file.format)),
        "records": capture.records - heartbeats,
        "heartbeats": heartbeats,
        "skipped": sum(it.rows for file in files for it in file.skipped.values()),
        "cells": capture.cells,
        "series": capture.series,
        "first_ts": survey.first_ts + capture.shift_ms,
        "last_ts": survey.last_ts + capture.shift_ms,
        "period_ms": capture.period_ms,
        "columns": capture.columns,
        "one_ue_a_file": any(file.layout.one_ue for file in files),
        "label": capture.label_column,
        "labelled": count["labelled"],
        "anomalous": count["anomalous"],
        "kpis": capture.kpis,
        "values": {
            name: {
                "column": capture.kpi_columns.get(name),
                "kind": found.entry.kind,
                "counter": found.counter if counters is None else name in counters,
                "missing": int(missing[at]),
                "min": low[at],
                "max": high[at],
            }
            for at, (name, found) in enumerate(classifier.result().items())
        },
        "left_out": capture.left_out,
        "gap_ms": gap_ms,
        "gaps": sum(gaps.values()),
        "longest_gap_ms": max(gaps, default=0),
        "window": window,
        "full_window_share": count["full"] / (capture.records - heartbeats),
        "refused": {cause: count[cause] for cause in CAUSES if count[cause]},
        "notes": capture.notes,
    }


def lines(found: dict[str, Any]) -> list[str]:
    """The facts from `inspected`, as lines of text."""
    it = SimpleNamespace(**found)
    columns, files = it.columns, it.files[0] if len(it.files) == 1 else f"{len(it.files):,} files"
    no_ue = "each file is one UE" if it.one_ue_a_file else "each cell is one series"
    facts = {
        "Capture": f"{files} ({', '.join(it.formats)})",
        "Records": f"{it.records:,}"
        + f", and {it.heartbeats:,} heartbeats" * bool(it.heartbeats)
        + f"; {it.skipped:,} rows skipped" * bool(it.skipped),
        "Series": f"{it.series:,} in {it.cells:,} cell{'s' * (it.cells > 1)}",
        "Time": f"{columns.time or 'by --period'}: {_span(it.first_ts, it.last_ts)}",
        "Cell": columns.cell or 'no column, so "default"',
        "UE": columns.ue or f"no column, so {no_ue}",
        "Label": it.label and f"{it.label}: {it.anomalous:,} anomalous of {it.labelled:,} labelled",
        "Period": durations.format_duration(it.period_ms),
        "Gaps": f"{it.gaps or 'none':{',' * bool(it.gaps)}} longer than "
        f"{durations.format_duration(it.gap_ms)}"
        + f"; the longest is {durations.format_duration(it.longest_gap_ms)}"
        * bool(it.gaps),
        "Windows": f"{it.full_window_share:.1%} of records have a full window of {it.window}",
        "Refused": ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in it.refused.items()),
    }
    text = [f"{name:<9}{fact}" for name, fact in facts.items() if fact]

    width = max(map(len, [*it.kpis, "KPIs (000)"]))
    text += ["", f"{f'KPIs ({len(it.kpis)})':<{width}}  kind      missing {'min':>11} {'max':>11}"]
    for name, kpi in it.values.items():
        low, high = ("-" if end is None else f"{end:.5g}" for end in (kpi["min"], kpi["max"]))
        remarks = ["constant"] * (kpi["min"] == kpi["max"] and low != "-")
        remarks += ["counter"] * kpi["counter"]
        remarks += [f'from "{kpi["column"]}"'] * (kpi["column"] not in (name, None))
        share = f"{kpi['missing'] / it.records:.1%}" if kpi["missing"] else "0"
        share = "<0.1%" if share == "0.0%" else share
        text.append(
            f"{name:<{width}}  {kpi['kind']:<8}  {share:>7} {low:>11} {high:>11}  "
            f"{', '.join(remarks)}".rstrip()
        )

    by_reason: dict[str, list[str]] = {}
    for column, why in it.left_out.items():
        by_reason.setdefault(why, []).append(column)
    left_out = [f"{', '.join(names)}: {why}" for why, names in by_reason.items()]
    advice = [
        "Under half of the records have a full window. Check the UE and cell columns, "
        "or train with a shorter --window or more --gap-periods."
    ] * (it.full_window_share < 0.5)
    advice += [
        "A KPI of unknown kind is an anomaly when it is far from usual in either direction. "
        "Say which direction is worse with --kpi-kind NAME=KIND, or leave it out with --exclude."
    ] * any(kpi["kind"] == "unknown" and look_up(name).pages for name, kpi in it.values.items())
    for heading, items in (("Left out", left_out), ("Notes", it.notes + advice)):
        text += ["", heading, *(f"  {item}" for item in items)] if items else []
    return text


def _span(first: int, last: int) -> str:
    if first < durations.EARLIEST_EPOCH_MS:
        return f"{durations.format_duration(last - first)} from the start"
    start, end = (f"{datetime.fromtimestamp(ts // 1000, UTC):%F %T}" for ts in (first, last))
    return f"{start} to {end} UTC"
