import json
import os
import subprocess

import pytest

from ranwatch.bundle.store import demo_bundle
from tests.commands import RANWATCH, ranwatch

MODEL = ("--model", demo_bundle())
FIELDS = (
    "ts cell ue model cluster cluster_confidence energy reconstruction_error ae_error "
    "score anomaly unusual"
)


def test_each_row_gets_one_result_and_the_threshold_is_at_one(scored):
    assert len(scored.results) == len(scored.capture.read_text().splitlines()) - 1
    assert list(scored.results[0]) == FIELDS.split()
    assert scored.results[0]["energy"] is None
    assert {(r["score"] >= 1, r["anomaly"]) for r in scored.results} == {
        (True, True),
        (False, False),
    }


def test_native_lines_score_as_the_csv_does(scored, tmp_path):
    native = tmp_path / "capture.jsonl"
    ranwatch("simulate", "--out", native, "--seconds", 16, "--cells", 2, "--ues", 4, "--seed", 1)
    assert (
        list(map(json.loads, ranwatch("score", native, *MODEL).stdout.splitlines()))
        == scored.results
    )


def test_settings_come_from_the_environment_too(scored):
    variables = {"RANWATCH_MODEL": str(demo_bundle()), "RANWATCH_CELL_LINE": "c1=1000 c2=1000"}
    done = ranwatch("score", scored.capture, env=os.environ | variables)
    assert " 0 anomalous" in done.stderr


def test_refused_rows_are_counted_in_the_log(scored, tmp_path):
    lines = scored.capture.read_text().splitlines()[:500]
    (tmp_path / "twice.csv").write_text("\n".join([*lines, lines[-1], ""]))
    done = ranwatch("score", tmp_path / "twice.csv", *MODEL)
    assert len(done.stdout.splitlines()) == 499
    assert "1 records were refused (repeated)" in done.stderr


@pytest.mark.parametrize("by_folder", [False, True])
def test_a_capture_is_never_overwritten_by_its_results(scored, by_folder):
    source = scored.capture.parent if by_folder else scored.capture
    before = scored.capture.read_bytes()
    done = ranwatch("score", source, *MODEL, "--out", scored.capture, status=1)
    assert "overwritten" in done.stderr
    assert scored.capture.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("--model", "no-such-model"), "no-such-model"),
        ((*MODEL, "--out", "no/such/folder.jsonl"), "no/such/folder.jsonl"),
        ((*MODEL, "--cell-line", "c1"), "c1=1.5"),
    ],
)
def test_a_mistake_is_named_with_no_traceback(scored, arguments, named):
    assert named in ranwatch("score", scored.capture, *arguments, status=1).stderr


def test_a_closed_pipe_ends_it_quietly(scored):
    command = [*RANWATCH, "score", scored.capture, *MODEL]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b'{"ts"')
        process.stdout.close()
        assert b"pipe" not in process.stderr.read()
