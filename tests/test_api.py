import json
import subprocess
import sys

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

import ranwatch
from ranwatch.bundle.store import demo_bundle


@pytest.fixture(scope="module")
def bundle():
    return ranwatch.load_bundle(demo_bundle())


@pytest.fixture(scope="module")
def frame(scored):
    return pd.read_csv(scored.capture, dtype={"ue": str, "fault": str})


def natives(frame, bundle):
    kpis = frame[bundle.manifest.kpis].to_dict("records")
    return [
        {"ts": ts, "cell": cell, "ue": ue, "kpis": values}
        for ts, cell, ue, values in zip(
            frame.ts.to_numpy(), frame.cell, frame.ue, kpis, strict=True
        )
    ]


def test_a_file_is_scored_as_on_the_command_line(scored, bundle):
    got = ranwatch.score(scored.capture, bundle)
    expected = pd.DataFrame(scored.results)
    assert got.columns["ue"].tolist() == expected.ue.tolist()
    for name in ("ts", "energy", "score", "anomaly"):
        np.testing.assert_allclose(got.columns[name], expected[name].astype(float), atol=1e-4)
    assert msgspec.to_builtins(got.incidents) == scored.incidents


def test_a_frames_scores_line_up_with_its_own_rows_in_any_order(scored, frame, bundle):
    shuffled = frame.sample(frac=1, random_state=1)
    got = shuffled.assign(**ranwatch.score(shuffled, bundle).columns).sort_index()
    np.testing.assert_allclose(got.score, [result["score"] for result in scored.results], atol=1e-4)


def test_a_row_that_is_not_scored_keeps_its_place_and_says_why(frame, bundle):
    table = pl.from_pandas(frame.iloc[[0, 1, 1, *range(2, 300)]])
    columns = ranwatch.score(table, bundle).columns
    assert columns["refused"][:4].tolist() == [None, None, "repeated", None]
    assert np.flatnonzero(np.isnan(columns["score"])).tolist() == [2]


def test_a_capture_read_without_the_bundle_is_not_scored_on_the_wrong_columns(frame, bundle):
    capture = ranwatch.read_capture(frame, kpis=bundle.manifest.kpis[::-1])
    scores = (ranwatch.score(source, bundle).columns["score"] for source in (capture, frame))
    assert np.array_equal(*scores)
    capture = ranwatch.read_capture(frame, kpis=bundle.manifest.kpis[1:])
    with pytest.raises(ranwatch.RanwatchError, match="bundle="):
        ranwatch.score(capture, bundle)


def test_a_live_detector_gives_what_the_command_line_does(scored, frame, bundle):
    detector, messages = ranwatch.Detector(bundle), natives(frame, bundle)
    updates = [detector.feed(messages[start : start + 77]) for start in range(0, len(messages), 77)]
    results = msgspec.to_builtins([result for update in updates for result in update.results])
    assert results == [pytest.approx(result, abs=1e-2) for result in scored.results]
    incidents = [event for update in updates for event in update.incidents] + detector.close()
    assert {(e.id, e.event) for e in incidents} == {(e["id"], e["event"]) for e in scored.incidents}


def test_a_bundles_folder_serves_in_place_of_the_bundle(frame, bundle):
    found = (ranwatch.score(frame[:200], it).columns["score"] for it in (bundle, demo_bundle()))
    assert np.array_equal(*found)
    with pytest.raises(ranwatch.RanwatchError, match="nowhere"):
        ranwatch.Detector("nowhere")


def test_a_live_detector_names_each_refused_message(frame, bundle):
    good = natives(frame[:1], bundle)[0]
    update = ranwatch.Detector(bundle).feed([good, "{", json.dumps(good, default=int), {"ts": 1j}])
    assert len(update.results) == 1
    assert [refusal.message for refusal in update.refusals] == [1, 2, 3]
    assert update.refusals[1].cause == "repeated"


def test_scoring_imports_neither_torch_nor_a_kafka_client():
    code = "import ranwatch, sys; ranwatch.Detector; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {"torch", "faust", "confluent_kafka", "onnxruntime"} & set(modules.split()) == {
        "onnxruntime"
    }


def test_a_flag_that_an_error_names_is_a_keyword(frame, bundle):
    lacking = frame[:500].drop(columns="pmi")
    with pytest.raises(ranwatch.RanwatchError, match="--allow-misfit"):
        ranwatch.read_capture(lacking, bundle=bundle)
    assert ranwatch.read_capture(lacking, bundle=bundle, allow_misfit=True).records == 500


def test_a_cell_can_have_its_own_threshold(frame, bundle):
    usual, changed = (
        ranwatch.score(frame[:400], bundle, cell_lines=lines).columns["score"]
        for lines in (None, {"c2": 4})
    )
    assert usual[frame.cell[:400] == "c2"].any()
    np.testing.assert_allclose(changed, usual / np.where(frame.cell[:400] == "c2", 4, 1), rtol=1e-5)
