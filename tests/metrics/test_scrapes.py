"""What real workers tell Prometheus."""

import re
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from grafana.queries import latest_incident, scoped
from ranwatch.metrics.exposition import CellTable, labelled
from ranwatch.metrics.incidents import parts
from ranwatch.simulator import KPIS
from tests.servers.process import ROOT, eventually
from tests.servers.prometheus import Prometheus, get, promtool
from tests.worker.rig import Rig, flags, ranwatch, traffic

GOLDEN = Path(__file__).with_name("names.txt")
ODD_NAME = 'a"} 1\n\\ \x1b[31m[bold]<b>é'


@pytest.fixture
def rig(kafka, tmp_path):
    with Rig(kafka.address, tmp_path, partitions=4) as rig:
        yield rig


def alerts_of(prometheus, count):
    """The annotations of the incidents' alerts by cell, once there are so many."""
    found = {
        alert["labels"]["cell"]: alert["annotations"]
        for alert in prometheus.api("alerts")["alerts"]
        if alert["labels"]["alertname"] == "RanwatchCellIncident"
    }
    return found if len(found) >= count else None


def test_counters_sum_over_workers_and_gauges_go_with_their_partitions(rig, tmp_path):
    seconds = list(traffic(8, cells=8))
    first = rig.worker(session_seconds=30)
    rig.send(seconds[:5])
    rig.drained()
    assert len(first.samples("active_ues")) == 8
    second = rig.worker(session_seconds=30)
    eventually(lambda: len(first.partitions()) == len(second.partitions()) == 2)
    rig.send(seconds[5:])
    rig.drained()
    results, events = list(rig.scored()[0]), rig.read("incidents")
    addresses, rules = (first.address, second.address), ROOT / "grafana/prometheus/alerts.yml"
    with Prometheus.scraping(tmp_path / "prometheus", *addresses, rules=[rules]) as prometheus:

        def by_cell(expression):
            return +Counter({labels["cell"]: n for labels, n in prometheus.query(expression)})

        def counted(name, messages):
            expected = Counter(message["cell"] for message in messages)
            return by_cell(f"sum by (cell) (ranwatch_{name})") == expected

        eventually(lambda: counted("records_total", results))
        assert second.total("records_total") and counted("score_count", results)
        assert counted("anomalies_total", [result for result in results if result["anomaly"]])
        assert counted('energy_bucket{le="+Inf"}', [r for r in results if r["energy"] is not None])
        assert counted("incidents_total", [event for event in events if event["event"] == "open"])
        assert counted("unusual_records_total", [r for r in results if r["unusual"]])
        unclosed = rig.unclosed()
        of_cells = [event for event in events if event["id"] in unclosed and event["ue"] is None]
        assert counted('open_cell_incidents{severity="critical"}', of_cells)
        assert counted("open_incidents", [event for event in events if event["id"] in unclosed])
        # The rules and the dashboards put each incident's id and summary together again.

        def agreeing():
            """A summary changes until the last records are counted, and rules run after scrapes."""
            shown = {it["cell"]: it for it, _ in prometheus.query(scoped(latest_incident()[1]))}
            alerts = alerts_of(prometheus, len(of_cells))
            if alerts and all(it["summary"] in alerts[c]["summary"] for c, it in shown.items()):
                return shown, alerts
            return None

        shown, alerts = eventually(agreeing)
        assert of_cells
        for event in of_cells:
            notes, row = alerts[event["cell"]], shown[event["cell"]]
            assert notes["incident"] == f"http://127.0.0.1:8480/incidents/{event['id']}"
            assert notes["summary"] == f"Cell {event['cell']} has an incident. {row['summary']}"
            assert notes["cause"] == row["cause"] != "unknown"
            assert re.fullmatch(r"Probable [a-z ]+: .*\(expected -?[\d.]+\)\.", row["summary"])
            assert event["id"] not in get(f"http://{first.address}/metrics")
        for gauge in ("active_ues", "last_seen_timestamp_seconds"):
            assert list(by_cell(f"count by (cell) (ranwatch_{gauge})").values()) == [1] * 8
        assert prometheus.total("count(ranwatch_lag_messages == 0)") == 4
    labels = {value for s in first.samples("records_total") for value in s.labels.values()}
    assert len(labels) == 8 and not first.samples("ue_score")


@given(st.lists(st.floats(-1e30, 1e30), min_size=4, max_size=4))
def test_a_summarys_figures_stay_out_of_labels_and_it_can_be_put_together_again(figures):
    summary = "Cause unknown: a 1 was {:g} (expected {:g}) and b is {:g}% (expected {:g}%)."
    texts, values = zip(*parts(summary.format(*figures)), strict=True)
    assert texts == tuple(summary.split("{:g}"))
    assert summary.format(*values[:4]) == summary.format(*figures)


def test_names_are_pinned_and_pass_promtool_and_a_cells_name_stays_text(rig):
    worker = rig.worker(worst_ues=2)
    rig.send(replace(r, cell=[ODD_NAME] * len(r)) for r in traffic(6, cells=1))
    eventually(lambda: worker.total("records_total", cell=ODD_NAME) == sum(rig.ends()))
    eventually(
        lambda: len(worker.samples("ue_score")) == 2 and worker.samples("blamed_kpi_expected")
    )
    text = get(f"http://{worker.address}/metrics")
    check = subprocess.run(
        [promtool(), "check", "metrics"], input=text.encode(), capture_output=True
    )
    assert check.returncode == 0, check.stderr
    names = sorted(line[7:] for line in text.splitlines() if line.startswith("# TYPE ranwatch_"))
    assert names == GOLDEN.read_text().splitlines()
    table = ranwatch("incidents", *flags(**rig.place)).stdout
    assert "\x1b" not in table and "[bold]<b>é" in table


def test_gauges_show_each_cells_last_summary_and_its_period(rig):
    worker = rig.worker()
    rig.send(replace(r, cell=[cell.replace("c2", "new") for cell in r.cell]) for r in traffic(3))
    rig.drained()
    eventually(lambda: worker.total("records_total") == sum(rig.ends()))
    last = {summary["cell"]: summary for summary in rig.read("cells")}
    assert last["new"]["learning"] and not last["c1"]["learning"]
    names = {
        "value": "value",
        "expected": "expected",
        "low": "expected_low",
        "high": "expected_high",
    }
    for field, name in names.items():
        samples = worker.samples(f"kpi_{name}")
        assert len(samples) == 4 * len(KPIS)
        for sample in samples:
            value = last[sample.labels["cell"]]["kpis"][sample.labels["kpi"]][field]
            assert sample.value == pytest.approx(
                np.nan if value is None else value, 1e-5, nan_ok=True
            )
    for cell, summary in last.items():
        assert worker.total("cell_learning", cell=cell) == summary["learning"]
        assert worker.total("period_seconds", cell=cell) == 0.02
        assert worker.total("silence_limit_seconds", cell=cell) == 3600


@given(
    st.lists(st.text(), unique=True, max_size=3), st.text(), st.floats(allow_nan=False, width=32)
)
def test_any_names_of_cells_and_kpis_stay_text(cells, kpi, value):
    table = CellTable(cells)
    text = table.family("x", "gauge", "Help.", [value] * len(cells), labelled("kpi", [kpi]))
    [family] = text_string_to_metric_families(text)
    expected = [({"cell": cell, "kpi": kpi}, pytest.approx(value)) for cell in cells]
    assert [(sample.labels, sample.value) for sample in family.samples] == expected


def test_drift_and_filled_values_name_their_cell_and_kpi(rig):
    worker = rig.worker()
    clean = [records for second, records in enumerate(traffic(30)) if second % 10 not in (3, 4, 5)]
    for records in clean:
        records.values[np.array(records.cell) == "c2", KPIS.index("rsrp")] += 500
        records.values[::10, KPIS.index("cqi")] = np.nan
    rig.send(clean)
    eventually(lambda: worker.total("records_total") == sum(map(len, clean)))
    drift = {(s.labels["cell"], s.labels["kpi"]): s.value for s in worker.samples("drift_ratio")}
    assert drift.pop(("c2", "rsrp")) == 1 and len(drift) == 4 * len(KPIS) - 1
    assert max(np.mean([v for (_, kpi), v in drift.items() if kpi == name]) for name in KPIS) < 0.2
    missing = sum(np.isnan(records.values).sum() for records in clean)
    eventually(lambda: worker.total("filled_values_total", kpi="cqi") == missing)
    assert worker.total("filled_values_total") == missing
