import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from msgspec.structs import replace

import ranwatch
from ranwatch import limits
from ranwatch.bundle.store import demo_bundle, load_bundle, read_manifest, write_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.errors import BundleError


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(demo_bundle(), tmp_path / "model")


def rewrite(folder, graphs=None, **changes):
    """Another bundle in its place, with checksums that are right."""
    manifest = read_manifest(folder)
    graphs = {name: (folder / name).read_bytes() for name in manifest.checksums} | (graphs or {})
    return write_bundle(folder, replace(manifest, **changes), graphs)


def test_a_bundle_of_format_1_still_gives_the_results_it_was_recorded_with():
    """The folder is frozen. A new format gets a new one beside it."""
    bundle = load_bundle(Path(__file__).parent / "format-1")
    low, high = np.transpose(bundle.manifest.usual_range)
    step = np.arange(60)
    values = low + (high - low) * (0.4 + 0.2 * np.sin(np.outer(step, range(1, 14))))
    frame = pd.DataFrame(values, columns=bundle.manifest.kpis)
    frame.loc[30:, "sinr"] = frame.sinr[30]
    table = frame.assign(ts=1_700_000_000_000 + 20 * step, ue="1")
    scored = ranwatch.score(table, bundle)
    recorded = {  # while the window fills, once it is full, and with a KPI stuck
        "cluster": [-1, 2, 2],
        "cluster_confidence": [np.nan, 0.985725, 0.995133],
        "energy": [np.nan, 10.13253, 14.41154],
        "reconstruction_error": [np.nan, 0.422663, 0.389586],
        "ae_error": [1.709186, 1.042812, 1.385593],
        "score": [1.368831, 2.044102, 4],
    }
    for name, expected in recorded.items():
        np.testing.assert_allclose(scored.columns[name][[5, 29, 59]], expected, rtol=1e-4)
    opened = scored.incidents[0]
    assert opened.model == "8af45ac4"
    # The incident rule says at which record the blame is taken. These are those of record 19.
    engine, [records] = Engine(bundle), ranwatch.read_capture(table, bundle=bundle).batches()
    windows = engine.process(records).tracked.windows
    assert opened.kpis == engine._explain(windows, records.ts.tolist().index(opened.ts))
    assert [(kpi.name, kpi.observed, kpi.expected) for kpi in engine._explain(windows, 19)] == [
        ("bler", 0.137, 0.0422),
        ("mcs", 10.3, 14.5),
        ("delay", 42.6, 21.6),
    ]


def test_the_id_follows_the_contents(folder):
    before = rewrite(folder).id
    assert rewrite(folder).id == before
    assert (
        rewrite(folder, trained_on={"records": 1}).id == load_bundle(folder).manifest.id != before
    )
    assert [path.name for path in folder.parent.iterdir()] == ["model"]


def test_writing_a_bundle_never_destroys_other_files(folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(BundleError, match=r"notes\.txt"):
        rewrite(folder)
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_text("{"), lambda path: path.write_text("{}")]
)
def test_a_damaged_bundle_can_be_written_over(folder, damage):
    manifest = read_manifest(folder)
    graphs = {name: (folder / name).read_bytes() for name in manifest.checksums}
    damage(folder / "manifest.json")
    write_bundle(folder, manifest, graphs)
    assert load_bundle(folder).manifest.checksums == manifest.checksums


@pytest.mark.parametrize(
    "names", [["manifest.json"], ["encoder.onnx", "decoder.onnx"], ["scorer.onnx", "mine.onnx"]]
)
def test_another_programs_files_are_not_taken_for_a_damaged_bundle(tmp_path, names):
    for name in names:
        (tmp_path / name).write_text("{}")
    with pytest.raises(BundleError, match="would be lost"):
        write_bundle(tmp_path, read_manifest(demo_bundle()), {})


def test_a_change_to_any_graph_is_refused_by_name(folder):
    for name in read_manifest(folder).checksums:
        graph = (folder / name).read_bytes()
        (folder / name).write_bytes(graph[:-1])
        with pytest.raises(BundleError, match=f"{name} does not match its checksum"):
            load_bundle(folder)
        (folder / name).write_bytes(graph)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"gap_ms": 1}, "changed after training"), ({"format_version": 3}, "Upgrade ranwatch")],
)
def test_an_edited_or_newer_manifest_is_refused(folder, change, words):
    file = folder / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(BundleError, match=words):
        load_bundle(folder)


@pytest.mark.parametrize(
    "text",
    [b"", b"[]", b'{"format_version": 1}', b'{"a": "\xff"}', b'{"a":' * 100_000],
    ids=["empty", "list", "bare", "not UTF-8", "deep"],
)
def test_a_damaged_manifest_is_refused(folder, text):
    (folder / "manifest.json").write_bytes(text)
    with pytest.raises(BundleError, match="is damaged"):
        load_bundle(folder)


@pytest.mark.parametrize(
    "put",
    [
        lambda path: None,
        os.mkfifo,
        os.mkdir,
        lambda path: path.symlink_to(path),
        lambda path: (path.touch(), os.truncate(path, limits.BUNDLE_FILE_BYTES + 1)),
    ],
    ids=["nothing", "pipe", "folder", "loop", "huge"],
)
def test_anything_but_a_file_in_a_graphs_place_is_refused(folder, put):
    (folder / "scorer.onnx").unlink()
    put(folder / "scorer.onnx")
    with pytest.raises(BundleError, match=r"scorer\.onnx: .* --model takes a folder"):
        load_bundle(folder)


def test_links_may_stay_inside_the_folder_as_kubernetes_makes_them(folder):
    (folder / "..data").mkdir()
    (folder / "scorer.onnx").symlink_to((folder / "scorer.onnx").rename(folder / "..data" / "s"))
    assert load_bundle(folder).manifest.id


def test_a_link_out_of_the_folder_is_not_followed(folder):
    (folder / "scorer.onnx").symlink_to((folder / "scorer.onnx").rename(folder.parent / "s"))
    with pytest.raises(BundleError, match="leads outside"):
        load_bundle(folder)


@pytest.mark.parametrize("location", ["weights", "../weights", "{}/weights"])
def test_a_graph_cannot_name_data_in_another_file(folder, tmp_path, monkeypatch, location):
    model = onnx.load(folder / "scorer.onnx")
    tensor = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    (tmp_path / "here").mkdir()
    for place in (tmp_path, tmp_path / "here"):
        (place / "weights").write_bytes(tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location.format(tmp_path))
    rewrite(folder, {"scorer.onnx": model.SerializeToString()})
    monkeypatch.chdir(tmp_path / "here")
    with pytest.raises(BundleError, match="cannot score"):
        load_bundle(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: {"window": manifest.window + 1},
        lambda manifest: {"window": 10**9},
        lambda manifest: {"kpis": manifest.kpis[1:]},
        lambda manifest: {"usual_range": manifest.usual_range[1:]},
        lambda manifest: {"regimes": manifest.regimes * 100},
        lambda manifest: {"scaling": replace(manifest.scaling, offset=[1e39] * len(manifest.kpis))},
        lambda manifest: {"graphs": {"scorer.onnx": b"not a graph"}},
        lambda manifest: {"graphs": {"baselines.msgpack": b"not baselines"}},
        lambda manifest: {"signals": manifest.signals[1:]},
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_bundle_whose_parts_do_not_fit_together_is_refused_as_it_loads(folder, change):
    rewrite(folder, **change(read_manifest(folder)))
    with pytest.raises(BundleError, match="cannot score"):
        load_bundle(folder)
