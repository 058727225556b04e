"""ranwatch from Python: the worker's engine, with no Kafka."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from ranwatch import training_extra
from ranwatch.actions import Action, now_ms
from ranwatch.bundle.manifest import Manifest
from ranwatch.bundle.store import Bundle, load_bundle
from ranwatch.capture import Capture, capture_of_frame, open_capture
from ranwatch.codecs.json_output import encoder, results, summaries
from ranwatch.codecs.refusals import refusals_of, refused
from ranwatch.codecs.wire import Decoder, Refusal
from ranwatch.detector_file import Undelivered, restore_engine, save_engine
from ranwatch.engine.models.scorer import NO_CLUSTER, Scores
from ranwatch.engine.pipeline import LARGEST_BATCH, Engine, Received, Summaries
from ranwatch.errors import CaptureError
from ranwatch.events import CellSummary, Incident, Result
from ranwatch.settings import CaptureSettings
from ranwatch.training_settings import TrainingSettings

StrPath = str | PathLike[str]
_NO_SILENCE = np.zeros(0)  # a detector does not count silence by the wall clock
_RESULTS = msgspec.json.Decoder(Result)
_SUMMARIES = msgspec.json.Decoder(CellSummary)


def read_capture(
    source: StrPath | Sequence[StrPath] | Any,
    *,
    bundle: Bundle | StrPath | None = None,
    label: str | None = None,
    kpis: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    **flags: Any,
) -> Capture:
    """Reads files, folders, or a pandas, polars or Arrow table.

    The keywords are the command line's flags, such as `period="250ms"`. With a `bundle`, the
    capture is read by the columns that it remembers, ready for `score`.
    """
    settings = CaptureSettings(kpis=_with_commas(kpis), exclude=_with_commas(exclude), **flags)
    manifest = _loaded(bundle).manifest if bundle else None
    if isinstance(source, str | PathLike):
        source = [source]
    if isinstance(source, Sequence):
        return open_capture(list(map(Path, source)), settings, manifest=manifest, label=label)
    return capture_of_frame(source, settings, manifest=manifest, label=label)


def _loaded(bundle: Bundle | StrPath) -> Bundle:
    return bundle if isinstance(bundle, Bundle) else load_bundle(Path(bundle))


def _with_commas(names: Sequence[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names)


def train(source: Capture | StrPath | Any, out: StrPath, **settings: Any) -> Bundle:
    """Trains on a capture, or on anything that `read_capture` takes, and writes the bundle.

    `settings` are the flags of `ranwatch train`, such as `window=16`. Needs the extra `train`.
    """
    capture = source if isinstance(source, Capture) else read_capture(source)
    training_extra.train(capture, Path(out), TrainingSettings(**settings))
    return load_bundle(Path(out))


@dataclass(frozen=True)
class _WithCells:
    _summaries: list[tuple[Summaries, Manifest]] = field(
        default_factory=list, kw_only=True, repr=False, compare=False
    )
    _earlier: list[CellSummary] = field(
        default_factory=list, kw_only=True, repr=False, compare=False
    )

    @cached_property
    def cells(self) -> list[CellSummary]:
        """The cell summaries, as on `ranwatch.cells`. They are built when first read."""
        return self._earlier + [cell for part in self._summaries for cell in _cells(*part)]


def _cells(found: Summaries, manifest: Manifest) -> list[CellSummary]:
    return _SUMMARIES.decode_lines(encoder.encode_lines(summaries(found, manifest)))


@dataclass(frozen=True)
class Scored(_WithCells):
    """`columns` has a result's fields, and `refused`: a cause, or None where the row was scored.

    For a table the rows are the table's own, so `frame.assign(**scored.columns)` adds them. For
    files they are in time order, and `ts`, `cell` and `ue` come too. What a result has as null is
    NaN here, or −1 for the cluster.
    """

    columns: dict[str, np.ndarray]
    incidents: list[Incident]


def score(
    source: Capture | StrPath | Any,
    bundle: Bundle | StrPath,
    *,
    line: float = 1.0,
    cell_lines: Mapping[str, float] | None = None,
) -> Scored:
    """Scores a capture, or anything that `read_capture` takes."""
    bundle = _loaded(bundle)
    capture = source if isinstance(source, Capture) else read_capture(source, bundle=bundle)
    if not set(capture.kpis) >= set(bundle.manifest.kpis):
        raise CaptureError(
            f"{capture.title}: its KPIs are not the model's. Pass bundle= to read_capture."
        )
    # A KPI of the kind `setting` is not an input.
    inputs = list(map(capture.kpis.index, bundle.manifest.kpis))
    height = capture.frame_rows
    places = np.arange(capture.records) if height is None else capture.positions()
    size = capture.records if height is None else height
    columns = {it.name: np.full(size, np.nan) for it in fields(Scores)}
    columns["cluster"] = np.full(size, NO_CLUSTER)
    columns["unusual"] = np.zeros(size, bool)
    columns["refused"] = np.array(["no_kpis_or_time"], object).repeat(size)
    identity: dict[str, list[Any]] = {"ts": [], "cell": [], "ue": []}
    engine = Engine(bundle, line, cell_lines)
    incidents, found = [], []
    for records in capture.batches():
        rows, places = np.split(places, [len(records)])
        outcome = engine.process(replace(records, values=records.values[:, inputs]))
        incidents += outcome.incidents
        found.append((outcome.summaries, bundle.manifest))
        scored = rows[outcome.tracked.accepted]
        for it in fields(Scores):
            columns[it.name][scored] = getattr(outcome.scores, it.name)
        columns["refused"][scored] = None
        for positions, cause, _ in refused(outcome.tracked.status):
            columns["refused"][rows[positions]] = cause
        if height is None:
            identity["ts"].append(records.ts)
            identity["cell"].append(np.array(records.cell, object))
            identity["ue"].append(np.array(records.ue, object))
    columns["anomaly"] = columns["score"] >= 1
    if height is None:
        columns = {name: np.concatenate(parts) for name, parts in identity.items()} | columns
    for output in engine.end_capture():
        incidents += output.incidents
        found.append((output.summaries, bundle.manifest))
    return Scored(columns, incidents, _summaries=found)


@dataclass(frozen=True)
class Update(_WithCells):
    """What the worker would publish for some messages. A refusal names one by its position."""

    results: list[Result]
    incidents: list[Incident]
    refusals: list[Refusal]


class Detector:
    """A live detector. It keeps each series' window between calls, and is for one thread."""

    def __init__(
        self,
        bundle: Bundle | StrPath,
        *,
        line: float = 1.0,
        cell_lines: Mapping[str, float] | None = None,
    ) -> None:
        bundle = _loaded(bundle)
        self._engine = Engine(bundle, line, cell_lines)
        self._decoder = Decoder(bundle.manifest.kpis, bundle.manifest.columns)
        self._undelivered = Undelivered()  # by `close`, for the next update

    @classmethod
    def restore(cls, path: StrPath, bundle: Bundle | StrPath, **settings: Any) -> Self:
        """A detector that goes on from where `save` left one. `settings` are the constructor's.

        The bundle may be a newer one, if it has the same KPIs and window.
        """
        detector = cls(bundle, **settings)
        detector._undelivered = restore_engine(Path(path), detector._engine)
        return detector

    def save(self, path: StrPath) -> None:
        """Writes the windows, baselines and open incidents. A failure leaves the earlier file."""
        save_engine(Path(path), self._engine, self._undelivered)

    def feed(self, messages: Iterable[Mapping[str, Any] | bytes | str]) -> Update:
        """Takes native records, or any message that the worker reads. Batches are much quicker."""
        if isinstance(messages, Mapping | bytes | str):
            messages = [messages]
        self._engine.apply_controls(
            self._engine.detection.feedback.end_holds(0, now_ms(), _NO_SILENCE)
        )
        decoded = self._decoder.decode(list(map(_payload, messages)))
        left, self._undelivered = self._undelivered, Undelivered()
        update = Update(left.results, [], decoded.refusals, _earlier=left.summaries)
        for start in range(0, len(decoded.records), LARGEST_BATCH):
            received = self._engine.receive(decoded.records[start : start + LARGEST_BATCH])
            self._add(update, received)
            update.refusals.extend(refusals_of(received.arrived.status, decoded.message[start:]))
        if first_reports := self._engine.end_trials():  # their other parts would have come by now
            self._add(update, first_reports)
        update.refusals.sort()
        return update

    def apply(self, actions: Action | Iterable[Action]) -> list[Incident]:
        """Applies actions from `ranwatch.actions`, and returns the closings that they cause."""
        feedback, cells = self._engine.detection.feedback, []
        for action in [actions] if isinstance(actions, Action) else actions:
            cells += feedback.apply(action, 0, now_ms(), _NO_SILENCE)
        return [incident for _, incident in self._engine.apply_controls(cells)]

    def close(self, cells: Iterable[str] | None = None) -> list[Incident]:
        """Forgets cells that have stopped reporting, or all, and closes their incidents.

        Their last summaries, and the results of any records that were waiting to be sorted, come
        with the next update: `feed([])` gives them at once.
        """
        cells, last = None if cells is None else list(cells), Update([], [], [])
        self._add(last, self._engine.release(cells))
        output = self._engine.drop_cells(cells)
        self._undelivered.results += last.results
        self._undelivered.summaries += last.cells + _cells(output.summaries, self._engine.manifest)
        return last.incidents + output.incidents

    def _add(self, update: Update, received: Received) -> None:
        manifest, outcome = self._engine.manifest, received.outcome
        # Through JSON, so that null is None and the numbers are those on the topic.
        lines = encoder.encode_lines(results(received.records, outcome, manifest.id))
        update.results.extend(_RESULTS.decode_lines(lines))
        update.incidents.extend(outcome.incidents)
        update._summaries.append((outcome.summaries, manifest))


def _payload(message: Mapping[str, Any] | bytes | str) -> bytes:
    if isinstance(message, bytes):
        return message
    if isinstance(message, str):
        return message.encode(errors="surrogatepass")
    return _MESSAGES.encode(message)


def _plain(value: Any) -> Any:
    """Converts numpy's numbers to Python's. Any other type becomes text, which is then refused."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.item() if isinstance(value, np.generic) else str(value)


_MESSAGES = msgspec.json.Encoder(enc_hook=_plain)
