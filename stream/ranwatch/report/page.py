"""Gathers what the page shows, batch by batch, and fills in the template."""

from typing import Any

import numpy as np

from ranwatch.engine.pipeline import Engine, Outcome
from ranwatch.events import Incident
from ranwatch.guidance import GUIDANCE
from ranwatch.records import Records
from ranwatch.report.cases import Case, Cases
from ranwatch.report.charts import charts
from ranwatch.report.timeline import ScoreTimeline
from ranwatch.web import drawing
from ranwatch.web.templating import templates

_MOST_LANES = 12  # cells with a row of their own in the timeline: those of the worst incidents
_LOWEST_SCORE = 0.1  # on its axis, which is logarithmic


class Report:
    def __init__(self, engine: Engine, title: str) -> None:
        """Also makes the engine give each record's expected values, for the charts."""
        engine.detection.with_expected = True
        self._manifest = manifest = engine.manifest
        self._title = title
        self._timeline = ScoreTimeline(manifest.period_ms, len(manifest.regimes))
        self._cases = Cases(manifest)
        self._cells: set[str] = set()
        self._span: list[int] = []  # the first and last timestamps
        self._unscored = 0

    def add(self, records: Records, outcome: Outcome) -> None:
        self._cells.update(records.cell)
        self._cases.add(records, outcome)
        ts = records.ts[outcome.tracked.accepted]
        self._unscored += len(records) - len(ts) - int(records.heartbeat.sum())
        if len(ts):
            self._timeline.add(ts, outcome.scores)
            ends = [int(ts.min()), int(ts.max()), *self._span]
            self._span = [min(ends), max(ends)]

    def close(self, events: list[Incident]) -> None:
        """Takes the events of `Engine.finish`, which may open outages too."""
        self._cases.note(events)

    def html(self) -> str:
        cases = self._cases.shown() if self._span else []
        children: dict[str | None, list[Case]] = {case.incident.id: [] for case in cases}
        top: list[Case] = []
        for case in cases:
            children.get(case.incident.parent, top).append(case)
        ranked = sorted(top, key=lambda case: case.rank, reverse=True)
        return (
            templates("ranwatch.report")
            .get_template("report.html")
            .render(
                title=self._title,
                guidance=GUIDANCE,
                manifest=self._manifest,
                span=self._span,
                cells=len(self._cells),
                unscored=self._unscored,
                timeline=self._timeline,
                counted=self._cases,
                shown=len(cases),
                cases=top,
                children=children,
                unfolded=ranked[:2],
                charts=charts,
                plot=self._plot() if self._span else None,
                lanes=self._lanes(ranked),
            )
        )

    def _plot(self) -> dict[str, Any]:
        timeline = self._timeline
        edges = timeline.edges()
        decades = max(2, int(np.ceil(np.log10(max(timeline.peak.max(), 1) / _LOWEST_SCORE))))

        def height(score: Any) -> Any:
            return np.log10(np.maximum(score, _LOWEST_SCORE) / _LOWEST_SCORE) / decades

        stack = timeline.regimes.cumsum(axis=1) / timeline.records[:, None]
        ticks = np.unique(edges[:, 0].searchsorted(np.arange(6) / 6).clip(max=len(edges) - 1))
        marks = _LOWEST_SCORE * 10.0 ** np.arange(1, decades + 1, max(1, decades // 3))
        return {
            "peak": drawing.columns(edges, height(timeline.peak)),
            "mean": drawing.columns(edges, height(timeline.mean)),
            "marks": [(height(score), score) for score in marks],
            "anomalies": drawing.columns(edges, timeline.anomalies / timeline.records),
            "regimes": [drawing.columns(edges, heights) for heights in stack.T],
            "shares": timeline.regimes.sum(axis=0) / max(timeline.regimes.sum(), 1),
            "ticks": [
                (edges[tick, 0], max(int(timeline.bins[tick]) * timeline.bin_ms, self._span[0]))
                for tick in ticks
            ],
        }

    def _lanes(self, cases: list[Case]) -> dict[str | None, list[tuple[Case, float, float]]]:
        """Each case with its start and end across the page, by cell. None stands for the rest."""
        cells = list(dict.fromkeys(case.incident.cell for case in cases))
        lanes: dict[str | None, list] = {cell: [] for cell in sorted(cells[:_MOST_LANES])}
        for case in cases:
            incident = case.incident
            end = case.lasts_until(self._span[1])
            lane = lanes.setdefault(incident.cell if incident.cell in lanes else None, [])
            lane.append((case, *self._timeline.place([incident.since, end])))
        return lanes
