"""A model bundle on disk: a folder of ONNX graphs and a manifest with their checksums."""

import hashlib
import logging
import stat
from collections.abc import Mapping
from pathlib import Path
from threading import Timer

import msgspec
import numpy as np

from ranwatch import limits
from ranwatch.atomic import replace_folder
from ranwatch.bundle.contents import Bundle
from ranwatch.bundle.manifest import FORMAT_VERSION, Manifest
from ranwatch.bundle.migrations import from_format_1
from ranwatch.engine.baselines.stored import BundleBaselines, nothing_pooled
from ranwatch.engine.models.scorer import Scorer
from ranwatch.engine.pipeline import Engine
from ranwatch.errors import BundleError
from ranwatch.records import Records

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
BASELINES = "baselines.msgpack"
_GRAPHS = ("scorer", "explainer", "encoder", "decoder", "estimator", "autoencoder", "classifier")


def write_bundle(folder: Path, manifest: Manifest, graphs: Mapping[str, bytes]) -> Manifest:
    """Puts a whole bundle in place of `folder`. `graphs` maps file names to their contents."""
    check_replaceable(folder)
    manifest, files = with_checksums(manifest, graphs)
    replace_folder(folder, files)
    return manifest


def with_checksums(
    manifest: Manifest, graphs: Mapping[str, bytes]
) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest with its checksums and its id, and every file of the bundle by name."""
    checksums = {name: hashlib.sha256(graph).hexdigest() for name, graph in sorted(graphs.items())}
    manifest = msgspec.structs.replace(manifest, id="", checksums=checksums)
    manifest = msgspec.structs.replace(manifest, id=_identify(msgspec.to_builtins(manifest)))
    text = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    return manifest, {**graphs, MANIFEST: text}


def check_replaceable(folder: Path) -> None:
    """Refuses a place that holds anything but a bundle, since writing one replaces the folder."""
    if not folder.exists():
        return
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
    try:
        names -= {MANIFEST, *read_manifest(folder).checksums}
    except BundleError:
        # A damaged bundle is known by its graphs. Other programs use the rest of these names too.
        if folder.is_dir() and names & {"scorer.onnx", "explainer.onnx"}:
            names -= {MANIFEST, BASELINES, *(f"{graph}.onnx" for graph in _GRAPHS)}
    if names:
        raise BundleError(
            f"{folder} holds {min(names)}, which is not part of a bundle and would be lost. "
            "Give a new or empty folder."
        )


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        fields = msgspec.json.decode(_read(folder, MANIFEST), type=dict)
        if fields.get("format_version") not in (1, FORMAT_VERSION):
            raise BundleError(
                f"{path} has format version {fields.get('format_version')!r}, and this ranwatch "
                f"reads versions 1 to {FORMAT_VERSION}. Upgrade ranwatch."
            )
        is_old = fields["format_version"] == 1
        manifest = msgspec.convert(from_format_1(fields) if is_old else fields, Manifest)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BundleError(f"{path} is damaged: {error}. Copy or train the bundle again.") from error
    if _identify(fields) != manifest.id:
        raise BundleError(f"{path} was changed after training. Copy or train the bundle again.")
    return manifest


def is_empty(folder: Path) -> bool:
    """Whether it is a folder in which no bundle has arrived yet."""
    return folder.is_dir() and not any(folder.iterdir())


def read_files(folder: Path) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest, and every file of the bundle by name. Each is checked against the manifest."""
    manifest = read_manifest(folder)
    graphs = {name: _read(folder, name) for name in manifest.checksums}
    for name, graph in graphs.items():
        if hashlib.sha256(graph).hexdigest() != manifest.checksums[name]:
            raise BundleError(
                f"{folder / name} does not match its checksum. Copy or train the bundle again."
            )
    return manifest, graphs | {MANIFEST: _read(folder, MANIFEST)}


def load_bundle(folder: str | Path) -> Bundle:
    """Reads a bundle, checks its files, and tries it out."""
    manifest, graphs = read_files(Path(folder))
    try:
        if manifest.scoring.graph_decides:
            scorer = Scorer(graphs["scorer.onnx"], graphs["explainer.onnx"])
            baselines = BundleBaselines(nothing_pooled(len(manifest.signals)).tobytes(), {})
        else:
            scorer = Scorer(graphs["scorer.onnx"])
            baselines = msgspec.msgpack.decode(graphs[BASELINES], type=BundleBaselines)
        bundle = Bundle(manifest, scorer, baselines)
        self_test(bundle)
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        raise BundleError(f"{folder} cannot score: {error}\nTrain the bundle again.") from error
    return bundle


def self_test(bundle: Bundle) -> None:
    """Scores usual, missing and extreme values: a bad bundle fails here, and not in mid-stream."""
    manifest = bundle.manifest
    for name, size, most in (
        ("KPIs", len(manifest.kpis), limits.KPIS),
        ("records in a window", manifest.window, limits.WINDOW),
        ("regimes", len(manifest.regimes), limits.REGIMES),
    ):
        if not 1 <= size <= most:
            raise ValueError(f"it has {size:,} {name}, and the limit is {most}")
    low, high = np.reshape(manifest.usual_range, (len(manifest.kpis), 2)).T
    odd = np.outer([np.nan, 3e38, -3e38], np.ones_like(low))
    values = np.vstack([np.linspace(low, high, manifest.window), odd])
    count = len(values)
    cells = [next(iter(bundle.baselines.cells), "")] * count
    records = Records(np.arange(count), cells, [""] * count, values, np.zeros(count, bool))
    notice = Timer(
        2,
        log.info,
        ["Compiling the detector for this machine. This takes about 20 s, and is done only once."],
    )
    notice.start()
    try:
        outcome = Engine(bundle).process(records)
    finally:
        notice.cancel()
    is_sound = outcome.scores.ae_error.shape == (count,)
    if manifest.scoring.graph_decides:
        explained = bundle.scorer.explain(outcome.tracked.windows, np.arange(count))
        is_sound &= np.shape(explained) == (4, *values.shape)
    if not is_sound:
        raise ValueError("its graphs give arrays of the wrong shape")


def demo_bundle() -> Path:
    """The folder of the bundle that was trained on the simulator: in the wheel, or the checkout."""
    package = Path(__file__).parents[1]
    carried = package / "demo_bundle"
    return carried if carried.exists() else package.parents[1] / "onnx_models" / "demo"


def _identify(fields: dict[str, object]) -> str:
    """The id is a digest of the manifest, and through its checksums of the whole bundle."""
    return hashlib.sha256(msgspec.json.encode(fields | {"id": ""}, order="sorted")).hexdigest()[:8]


def _read(folder: Path, name: str) -> bytes:
    path = folder / name
    try:
        status = path.stat()
        if not path.resolve().is_relative_to(folder.resolve()):
            raise BundleError(
                f"{path} leads outside the bundle's folder. Copy the files themselves."
            )
        if not stat.S_ISREG(status.st_mode) or status.st_size > limits.BUNDLE_FILE_BYTES:
            raise ValueError(f"it is not a plain file of up to {limits.BUNDLE_FILE_BYTES:,} bytes")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise BundleError(
            f"{path}: {getattr(error, 'strerror', error)}. "
            "--model takes a folder that `ranwatch train` wrote."
        ) from error
