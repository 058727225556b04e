"""`Detector.save` and `Detector.restore`."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranwatch
from ranwatch import Detector, RanwatchError
from ranwatch.bundle.store import demo_bundle
from ranwatch.codecs.json_output import encode_records
from ranwatch.simulator import KPIS
from tests.freeze import BUNDLE, DETECTOR, ramp
from tests.worker.rig import traffic


@pytest.fixture(scope="module")
def bundle():
    return ranwatch.load_bundle(demo_bundle())


@pytest.fixture(scope="module")
def messages():
    return [it for records in traffic(10, cells=2, ues=2) for it in encode_records(records, KPIS)]


@settings(max_examples=8)
@given(share=st.floats(0, 1), closed=st.sampled_from([[], ["c1"], None]))
def test_a_restored_detector_gives_what_the_saved_one_does(
    bundle, messages, tmp_path_factory, share, closed
):
    path, cut = tmp_path_factory.mktemp("saved") / "detector", int(share * len(messages))
    first = Detector(bundle, cell_lines={"c2": 2})
    before = first.feed(messages[:cut]).incidents + first.close(closed)
    first.save(path)
    second = Detector.restore(str(path), bundle, cell_lines={"c2": 2})
    expected, got = first.feed(messages[cut:]), second.feed(messages[cut:])
    assert (got, got.cells, second.close()) == (expected, expected.cells, first.close())
    assert before + expected.incidents


@pytest.mark.parametrize("folder", [BUNDLE, demo_bundle()], ids=["frozen", "demo"])
def test_a_file_of_format_1_resumes_its_windows_incidents_and_summaries(folder):
    bundle = ranwatch.load_bundle(folder)
    restored, undisturbed = Detector.restore(DETECTOR, bundle), Detector(bundle)
    undisturbed.feed(encode_records(ramp(0, 400), KPIS))
    resumed, expected = (
        it.feed(encode_records(ramp(400, 410), KPIS)) for it in (restored, undisturbed)
    )
    energies = ([result.energy for result in update.results] for update in (resumed, expected))
    assert len(resumed.results) == 10 and np.allclose(*energies, rtol=1e-4)
    assert resumed.cells[0].cell == "gone" and not resumed.incidents
    assert {event.ue for event in restored.close()} == {None, "a", "b"}


@settings(max_examples=30)
@given(place=st.integers(0, DETECTOR.stat().st_size - 1), is_cut=st.booleans())
def test_a_damaged_file_is_refused_by_name(bundle, tmp_path_factory, place, is_cut):
    content = bytearray(DETECTOR.read_bytes())
    content[place] ^= 2
    path = tmp_path_factory.mktemp("damaged") / "detector"
    path.write_bytes(content[:place] if is_cut else content)
    with pytest.raises(RanwatchError, match=f"Cannot restore a detector from {path}"):
        Detector.restore(path, bundle)


def test_a_file_that_does_not_fit_says_why(bundle, tmp_path):
    (later := tmp_path / "later").write_bytes(DETECTOR.read_bytes().replace(b"\n\1", b"\n\x63", 1))
    shorter = msgspec.structs.replace(bundle.manifest, window=8)
    for path, model, words in [
        (later, bundle, "format version 99"),
        (tmp_path / "absent", bundle, "No such file"),
        (
            DETECTOR,
            replace(bundle, manifest=shorter),
            "window of 28, but the bundle .* window of 8",
        ),
    ]:
        with pytest.raises(RanwatchError, match=words):
            Detector.restore(path, model)
