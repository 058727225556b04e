import json
import re
import subprocess
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

from ranwatch.bundle.store import load_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.report import Report, cases
from ranwatch.report.drawing import line
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from tests.commands import RANWATCH
from tests.servers.chromium import chromium
from tests.servers.process import ROOT

DEMO = ROOT / "onnx_models" / "demo"
DAY_MS = 86_400_000

# The page runs no script, so a page of the test's own frames it and measures what was drawn.
PROBE = """<iframe src="report.html" width="1200" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
  all("details").forEach((entry) => (entry.open = true));
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    tags: [...new Set(all("*").map((node) => node.localName))],
    attributes: [...new Set(all("*").flatMap((node) => node.getAttributeNames()))],
    figures: Object.fromEntries(all("dt").map((dt) => [dt.innerText, dt.nextSibling.innerText])),
    targets: all("a").map((a) => Boolean(page.getElementById(a.hash.slice(1)))),
    curves: all("path.observed, path.expected").map((path) => path.getBBox().width),
    filled: all("path.mean").map((path) => path.getBBox().width),
    cuts: all(".cut").map((cut) => cut.title),
    incidents: all(".case").length,
    overflow: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  });
};
</script>"""


def seen(folder):
    (folder / "probe.html").write_text(PROBE)
    dom = chromium(folder / "probe.html", "--dump-dom", "--allow-file-access-from-files")
    return json.loads(unescape(re.search(r"<pre>(.*)</pre>", dom, re.DOTALL)[1]))


def simulated(seconds=15, size=16_384, **settings):
    return list(Simulation(SimulationSettings(seconds, **settings)).batches(size))


def report(folder, batches, title="capture"):
    """Writes report.html, and returns the opening events."""
    bundle = load_bundle(DEMO)
    engine, page = Engine(bundle), Report(bundle, title)
    opened = []
    for records in batches:
        outcome = engine.process(records)
        page.add(records, outcome)
        opened += [event for event in outcome.incidents if event.event == "open"]
    page.close(engine.drop_cells())
    (folder / "report.html").write_text(page.html(), "utf-8")
    return opened


def test_score_writes_a_page_that_agrees_with_its_other_output(tmp_path):
    for command in (
        "simulate --out sim.csv --seconds 40",
        f"score sim.csv --out scores --incidents incidents --report report.html --model {DEMO}",
    ):
        ranwatch = [*RANWATCH, *command.split(maxsplit=9)]
        subprocess.run(ranwatch, cwd=tmp_path, check=True)
    results, events = (
        [json.loads(row) for row in (tmp_path / name).read_text().splitlines()]
        for name in ("scores", "incidents")
    )
    opened = [event for event in events if event["event"] == "open"]
    page = seen(tmp_path)
    assert page["figures"]["Records"] == f"{len(results):,}"
    assert page["figures"]["Anomalies"].split()[0] == f"{sum(r['anomaly'] for r in results):,}"
    assert int(page["figures"]["Cell incidents"]) == sum(e["ue"] is None for e in opened) > 0
    assert page["incidents"] == len(opened)
    assert len(page["curves"]) == 2 * sum(len(event["kpis"]) for event in opened)
    assert set(page["curves"]) == set(page["filled"]) == {1000}
    assert page["targets"] and all(page["targets"])
    assert not page["overflow"]
    assert {"script", "link", "img"}.isdisjoint(page["tags"])


def test_hostile_names_stay_text(tmp_path):
    name = "\"'></title></svg><img src=x onerror=alert(1)>{{ 7*7 }}"
    batches = [
        replace(b, cell=[f"{name}\u202e{c}" for c in b.cell], ue=[f"{name}{u}" for u in b.ue])
        for b in simulated()
    ]
    assert report(tmp_path, batches, title=name)
    page = seen(tmp_path)
    assert page["title"].startswith(name)
    assert f"{name}\\u202ec1" in page["text"]
    assert f"UE {name}17001" in page["text"]
    assert "img" not in page["tags"]
    assert "onerror" not in page["attributes"]
    assert not page["overflow"]


def test_a_pause_of_days_is_cut_and_leaves_the_detail_around_it(tmp_path):
    [first] = simulated(12)
    report(tmp_path, [first, replace(first, ts=first.ts + 160 * DAY_MS)])
    page = seen(tmp_path)
    assert set(page["cuts"]) == {"no records for 160 days"}
    assert "Each column is 40 ms" in page["text"]


@pytest.mark.parametrize("records", [0, 1, 500])
def test_a_capture_with_no_incident_says_so(tmp_path, records):
    report(tmp_path, [simulated(1)[0][:records]])
    page = seen(tmp_path)
    assert page["figures"]["Records"] == str(records)
    assert "None. No run of anomalies" in page["text"]


def test_of_very_many_incidents_the_gravest_are_shown_and_all_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "MOST_CASES", 20)
    opened = report(tmp_path, simulated(40, cells=24, ues=4))
    page = seen(tmp_path)
    assert len(opened) > 40
    assert sum(int(page["figures"][f"{who} incidents"]) for who in ("Cell", "UE")) == len(opened)
    assert page["incidents"] == 20
    assert all(event.id in page["text"] for event in opened if event.ue is None)
    assert "other cells" in page["text"]


@pytest.mark.parametrize("size", [300, 16_384])
def test_a_chart_holds_its_own_ues_values_from_before_the_incident_to_its_close(size):
    bundle = load_bundle(DEMO)
    engine, followed = Engine(bundle), cases.Cases(bundle)
    values = {}
    for records in simulated(20, size):
        followed.add(records, engine.process(records))
        keys = zip(records.ue, records.ts, strict=True)
        values |= dict(zip(keys, records.values, strict=True))
    closed = [case for case in followed.shown() if case.incident.event == "close"]
    assert any(case.incident.ue is None for case in closed)
    for case in closed:
        kpis = [KPIS.index(blame.name) for blame in case.incident.kpis]
        truth = [values[case.series[1], ts][kpis] for ts in case.ts]
        assert np.array_equal(case.values[:, 0], truth)
        arrival = min(ts for ue, ts in values if ue == case.series[1])
        assert case.ts[0] == max(arrival, case.incident.since - 1500)
        assert 0 <= case.incident.ts - case.ts[-1] < 200
        assert len(case.ts) <= 200


def test_a_missing_value_breaks_a_line():
    y = np.array([np.nan, 1, np.nan, 0, 0.5, np.nan, 1])
    assert line(np.arange(7) / 10, y) == "M100,0.0h0M300,100.0h0L 400,50.0 M600,0.0h0"
