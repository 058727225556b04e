import re

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.quality import forests, measures, tasks
from ranwatch.bundle.store import BASELINES, load_bundle
from ranwatch.cli import build
from ranwatch.errors import TrainingError
from tests.training.captures import noise


def ranwatch(*arguments):
    result = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def figure(text, name):
    """The first figure in the row that `name` heads."""
    return float(re.search(rf"^\| {re.escape(name)} +\| +([\d.]+)", text, re.MULTILINE)[1])


@pytest.fixture
def csv(tmp_path):
    row, values = np.arange(600), noise(600, 3)
    label = row % 150 > 135
    values[label, 0] -= 15
    path = tmp_path / "<b>capture.csv"
    table = np.column_stack([1_767_225_600_000 + 20 * (row // 2), row % 2, label, values])
    formats = ["%d"] * 3 + ["%.2f"] * 3
    np.savetxt(path, table, formats, ",", header="ts,ue,label,sinr,cqi,prbs", comments="")
    return path


def test_train_writes_the_bundle_that_it_describes(csv, tmp_path):
    text = ranwatch("train", csv, "--out", tmp_path / "m", "--epochs", 1, "--window", 10)
    manifest = load_bundle(tmp_path / "m").manifest
    assert (manifest.kpis, manifest.window, manifest.gap_ms) == (["sinr", "cqi", "prbs"], 10, 200)
    parts = {"encoder", "decoder", "estimator", "autoencoder", "scorer"}
    assert set(manifest.checksums) == {BASELINES, *(f"{part}.onnx" for part in parts)}
    assert manifest.id in text
    assert manifest.regimes[0].description in text


def test_evaluate_with_labels_writes_a_self_contained_report(csv, tmp_path):
    report = tmp_path / "report.html"
    quick = ["--epochs", 1, "--window", 4]
    text = ranwatch("evaluate", csv, "--label", "label", "--report", report, *quick)
    assert figure(text, "ranwatch") > 0.98
    assert figure(text, "deep autoencoder + classifier") > 0.98
    assert 0 < figure(text, "ESN-DAGMM, our recipe") < figure(text, "RNN-DAGMM")
    page = report.read_text()
    assert len(re.findall("src=", page)) == page.count('src="data:image/png') == 3
    assert "&lt;b&gt;capture.csv" in page


def test_evaluate_without_labels_plants_faults_and_says_so(csv):
    text = ranwatch("evaluate", csv, "--kpis", "cqi,prbs", "--epochs", 1, "--window", 4)
    assert "faults were planted" in text
    assert figure(text, "ranwatch") > 0.9


def test_a_report_never_overwrites_a_capture(csv):
    before = csv.read_bytes()
    with pytest.raises(TrainingError, match=r"End its name in \.html"):
        ranwatch("evaluate", csv, "--report", csv)
    assert csv.read_bytes() == before


@pytest.mark.parametrize(("task", "margin"), [("daisy1", 0.02), ("daisy2", 0), ("oran", 0)])
def test_the_score_keeps_up_with_isolation_forest_on_real_captures(captures, task, margin):
    """Both are near chance on `daisy1`."""
    training, test = tasks.DETECTION[task](captures)
    ours = measures.scores(measures.trained(training), test)
    forest = forests.isolation_forest(training, test)
    assert measures.auroc(test, ours) + margin > measures.auroc(test, forest)
