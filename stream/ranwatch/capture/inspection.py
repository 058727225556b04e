"""What `ranwatch inspect` finds: how a capture was understood, and what the engine would keep."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ranwatch.capture.opening import Capture
from ranwatch.codecs.refusals import CAUSES, refused
from ranwatch.engine.series.scaling import Scaling
from ranwatch.engine.series.tracker import Tracker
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
