"""Builds `open` and `close` events. It does not remember them: `stage.py` does."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine import groups, layouts
from ranwatch.engine.causes.diagnosis import Diagnoser, summary_of_blame
from ranwatch.engine.detection.stage import Detected
from ranwatch.engine.incidents.details import Details
from ranwatch.engine.incidents.severity import long_ms, severity
from ranwatch.events import REPORTS, Blame, Cause, Excerpt, Incident

Reason = Literal["recovered", "silent"]
Explain = Callable[[int], list[Blame]]


class Transition(Struct, gc=False):
    """Some fields of `layouts.TRANSITION`."""

    what: int
    row: int
    cell: int
    slot: int
    ts: int
    since: int
    rewinds: int
    peak: float
    ues: int


class Opening(Struct, gc=False):
    """The parts of an `open` event that are computed for many incidents at once."""

    kpis: list[Blame]
    cause: Cause
    summary: str
    excerpt: Excerpt


class Closing(Struct, gc=False):
    incident: Incident  # as it opened
    ts: int
    reason: Reason
    peak: float
    ues: int


class EventBuilder:
    def __init__(self, manifest: Manifest, signals: np.ndarray, silence_ms: int) -> None:
        """`signals` is (F,) SIGNAL. A UE is silent after `silence_ms` with no record."""
        self._model = manifest.id
        self._details = Details(manifest)
        self._diagnoser = Diagnoser(manifest, signals)
        self._silence_ms = silence_ms
        self._long_ms = long_ms(manifest.period_ms)

    def openings(self, detected: Detected, explain: Explain | None) -> Iterator[Opening]:
        """One for each transition that opens the incident of a UE or a cell, in their order."""
        what = detected.transitions["what"]
        rows = np.flatnonzero((what == layouts.OPENED) | (what == layouts.CELL_OPENED))
        if not len(rows):
            return iter(())
        opened = groups.take(detected.transitions, rows)
        kpis, ranges = self._details.blames(opened), self._details.ranges(opened)
        if explain:
            for number in np.flatnonzero(opened["slot"] >= 0).tolist():
                kpis[number] = explain(opened["row"][number])
                ranges[number] = np.full(2 * len(kpis[number]), np.nan, "<f4").tobytes()
        after_ms = opened["point_ts"] - opened["since"][:, None]
        is_wanted = np.arange(after_ms.shape[1]) < opened["points"][:, None]
        points = self._details.points(kpis, detected.excerpts[rows], after_ms, is_wanted)
        causes, summaries = self._diagnoser.diagnose(groups.take(detected.findings, rows))
        summaries = [it or summary_of_blame(kpis[i]) for i, it in enumerate(summaries)]
        # They share one empty list of UEs, since so many new lists would start the garbage
        # collector.
        excerpts = map(Excerpt, points, ranges, repeat([]))
        return map(Opening, kpis, causes, summaries, excerpts)

    def opened(
        self,
        it: Transition,
        key: tuple[str, str | None, *tuple[int, ...]],
        ues: int,
        opening: Opening,
        parent: str | None,
    ) -> Incident:
        """The `open` event. Its id is a hash of `key`: the cell, the UE, and one or two times."""
        score = round(it.peak, 3)
        parts = (*key, f"rewind {it.rewinds}") if it.rewinds else key
        return Incident(
            id=hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest(),
            event="open",
            ts=max(it.ts, it.since),
            since=it.since,
            cell=key[0],
            ue=key[1],
            severity=severity(key[1] is None, score, ues, it.ts - it.since >= self._long_ms),
            score=score,
            ues=ues,
            kpis=opening.kpis,
            parent=parent,
            model=self._model,
            cause=opening.cause,
            summary=opening.summary,
            excerpt=opening.excerpt,
        )

    def outage(self, it: Transition, cell: str) -> Incident:
        """Its id comes from its cell's last record, and so is the same in a file."""
        summary = "Probable outage: the cell has stopped reporting"
        if it.ues:
            summary += f", and it had {it.ues} {'UEs' if it.ues > 1 else 'UE'}"
        kpis = [Blame(REPORTS, None, max(it.ues, 1))]
        opening = Opening(kpis, "outage", f"{summary}.", Excerpt(b"", b""))
        incident = self.opened(it, (cell, None, it.since), it.ues, opening, None)
        return replace(incident, score=1.0, severity="critical", excerpt=None)

    def closed(
        self,
        closings: Sequence[Closing],
        findings: np.ndarray,
        points: np.ndarray,
        ts: np.ndarray,
        counts: np.ndarray,
    ) -> Iterator[Incident]:
        """The `close` events. Each array has a row for each closing.

        `ts` has the times of the `points`, and `counts` says how many of them are filled.
        """
        opened = [closing.incident for closing in closings]
        since = np.array([incident.since for incident in opened])[:, None]
        # A UE's `open` event already has the point at its own time.
        first_ts = np.array([it.ts + (it.ue is not None) for it in opened])[:, None]
        is_wanted = (np.arange(ts.shape[1]) < counts[:, None]) & (ts >= first_ts)
        later = self._details.points([it.kpis for it in opened], points, ts - since, is_wanted)
        current = self.current_causes(opened, findings)
        for closing, cause_and_summary, more in zip(closings, current, later, strict=True):
            incident, end, reason, peak, ues = astuple(closing)
            excerpt = incident.excerpt
            excerpt = excerpt and Excerpt(excerpt.points + more, excerpt.ranges, excerpt.ues)
            # A UE's severity counts the time for which it was reporting.
            until = end + self._silence_ms if reason == "silent" and incident.ue else end
            until = max(until, incident.ts)  # though the clock may have been set back
            now = until if incident.ue is None else end
            graded = self.graded(incident, peak, ues, now, *cause_and_summary)
            yield replace(graded, event="close", ts=until, reason=reason, excerpt=excerpt)

    def current_causes(
        self, opened: Sequence[Incident], findings: np.ndarray
    ) -> list[tuple[Cause, str]]:
        """The present causes and summaries. With no findings, as after an upgrade, they stay."""
        causes, summaries = self._diagnoser.diagnose(findings)
        has_findings = ((findings["weight"] + findings["lost"]).sum(axis=1) > 0).tolist()
        return [
            (cause, summary or summary_of_blame(it.kpis))
            if is_known or not it.summary
            else (it.cause, it.summary)
            for it, cause, summary, is_known in zip(
                opened, causes, summaries, has_findings, strict=True
            )
        ]

    def graded(
        self, incident: Incident, peak: float, ues: int, now: int, cause: Cause, summary: str
    ) -> Incident:
        """The incident with the score, UEs, severity and cause that it has reached by `now`."""
        score, ues = max(incident.score, round(peak, 3)), max(incident.ues, ues)
        grade = severity(incident.ue is None, score, ues, now - incident.since >= self._long_ms)
        return replace(incident, score=score, ues=ues, severity=grade, cause=cause, summary=summary)


def outage_closed(outage: Incident, ts: int, reason: Reason) -> Incident:
    """A clock that was set back cannot close an outage before it opened."""
    return replace(outage, event="close", ts=max(ts, outage.ts), reason=reason)
