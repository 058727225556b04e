import heapq
import logging
import os
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from ranwatch.cli.options import Captures, Group, LearnedBaselines, Model
from ranwatch.errors import RanwatchError
from ranwatch.events import Incident
from ranwatch.settings import (
    CaptureSettings,
    CellTimeout,
    KafkaSettings,
    LineSettings,
    WorkerSettings,
)

log = logging.getLogger(__name__)
_LISTED = 5  # incidents of cells, in the log


def score(
    captures: Captures,
    model: Model,
    columns: CaptureSettings,
    lines: LineSettings,
    kafka: KafkaSettings,
    out: Annotated[Path | None, Option(help="Write results here, not to standard output.")] = None,
    incidents: Annotated[Path | None, Option(help="Write incidents here, as JSON lines.")] = None,
    cells: Annotated[Path | None, Option(help="Write cell summaries here, as JSON lines.")] = None,
    report: Annotated[
        Path | None, Option(help="Write an HTML page here, with a timeline and the incidents.")
    ] = None,
    learned_baselines: LearnedBaselines = False,
    group: Group = None,
    cell_timeout_seconds: CellTimeout = WorkerSettings.cell_timeout_seconds,
) -> None:
    """Score a capture with the worker's engine, and write the results as JSON lines."""
    from ranwatch.atomic import replacing_file
    from ranwatch.bundle.store import load_bundle
    from ranwatch.capture import open_capture
    from ranwatch.codecs.json_output import encoder, results, summaries
    from ranwatch.codecs.refusals import refused
    from ranwatch.engine.pipeline import Engine, EngineOutput
    from ranwatch.progress import progress_bar
    from ranwatch.views.incidents import line

    check_outputs([path for path in (out, incidents, cells, report) if path], captures)
    bundle = load_bundle(model)
    engine = Engine(bundle, lines.line, lines.by_cell(), cell_timeout_seconds)
    if learned_baselines:
        from ranwatch.worker.baselines import required_baselines

        engine.detection.saved = required_baselines(kafka, group)
    capture = open_capture(captures, columns, manifest=bundle.manifest)
    scored = anomalies = events = 0
    refusals: Counter[tuple[str, str]] = Counter()
    causes: Counter[str] = Counter()
    worst: list[Incident] = []
    with ExitStack() as files:
        advance = files.enter_context(progress_bar("Scoring", capture.records))
        result_file = files.enter_context(replacing_file(out)) if out else sys.stdout.buffer
        incident_file = files.enter_context(replacing_file(incidents or Path(os.devnull)))
        cell_file = files.enter_context(replacing_file(cells or Path(os.devnull)))

        def write(output: EngineOutput) -> int:
            """Returns the number of incidents that opened."""
            incident_file.write(encoder.encode_lines(output.incidents))
            if cells:
                cell_file.write(encoder.encode_lines(summaries(output.summaries, bundle.manifest)))
            for event in output.incidents:
                if event.event == "close" and event.parent is None:
                    causes[event.cause] += 1
                    if event.ue is None:
                        worst[:] = heapq.nlargest(_LISTED, [*worst, event], key=_seriousness)
            return sum(event.event == "open" for event in output.incidents)

        if report:
            from ranwatch.report import Report

            report_file = files.enter_context(replacing_file(report))
            page = Report(engine, capture.title)
        for records in capture.batches():
            outcome = engine.process(records)
            result_file.write(encoder.encode_lines(results(records, outcome, bundle.manifest.id)))
            events += write(outcome)
            if report:
                page.add(records, outcome)
            advance(len(records))
            scored += len(outcome.scores.score)
            anomalies += int((outcome.scores.score >= 1).sum())
            for rows, cause, detail in refused(outcome.tracked.status):
                refusals[cause, detail] += len(rows)
        # The capture's end is a silence, as it would be to the worker.
        events += sum(map(write, ending := engine.end_capture()))
        result_file.flush()  # a full disk is found before any of the outputs is replaced
        incident_file.flush()
        cell_file.flush()
        if report:
            page.close([incident for output in ending for incident in output.incidents])
            report_file.write(page.html().encode())
    for (cause, detail), count in refusals.items():
        log.warning(f"{count:,} records were refused ({cause}). {detail}")
    for event in sorted(worst, key=lambda event: event.ts):
        log.info(line(event))
    if causes:
        counts = ", ".join(f"{cause} {count:,}" for cause, count in causes.most_common())
        log.info(f"Probable causes, without the UEs inside a cell's incident: {counts}.")
    log.info(f"{scored:,} records scored: {anomalies:,} anomalous, {events:,} incidents.")


def _seriousness(incident: Incident) -> tuple[bool, float]:
    return incident.is_outage, incident.score


def check_outputs(outputs: list[Path], captures: list[Path]) -> None:
    read = [path.resolve() for path in captures]
    taken = []
    for path in outputs:
        is_read = path.is_file() and any(map(path.resolve().is_relative_to, read))
        if is_read or (path.resolve() in taken and not path.is_char_device()):
            raise RanwatchError(
                f"{path} is among the captures or the other outputs, and would be overwritten. "
                "Give each output a separate file."
            )
        taken.append(path.resolve())
