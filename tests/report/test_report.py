import json
import re
import subprocess
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

from ranwatch.bundle.store import load_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.events import Blame, Incident
from ranwatch.kpis.signals import UES, WITH_TRAFFIC
from ranwatch.report import Report, cases
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from ranwatch.web.drawing import line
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
    ranges: all("path.range").length,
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


def report(folder, batches, title="capture", model=DEMO):
    """Writes report.html, and returns the opening events."""
    engine = Engine(load_bundle(model))
    page, opened = Report(engine, title), []
    for records in batches:
        outcome = engine.process(records)
        page.add(records, outcome)
        opened += [event for event in outcome.incidents if event.event == "open"]
    page.close(last := engine.finish())
    opened += [event for event in last if event.event == "open"]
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
    assert page["ranges"] > 0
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


def test_of_very_many_incidents_the_most_serious_are_shown_and_all_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "MOST_CASES", 20)
    opened = report(tmp_path, simulated(40, cells=24, ues=4))
    page = seen(tmp_path)
    assert len(opened) > 40
    assert sum(int(page["figures"][f"{who} incidents"]) for who in ("Cell", "UE")) == len(opened)
    assert page["incidents"] == 20
    assert all(event.id in page["text"] for event in opened if event.ue is None)
    assert "other cells" in page["text"]


def followed(batches):
    """The closed cases, each UE's values by time, and each cell's summaries by time."""
    engine = Engine(load_bundle(DEMO))
    engine.detection.with_expected = True
    found, values, summaries = cases.Cases(engine.manifest), {}, {}
    for records in batches:
        found.add(records, outcome := engine.process(records))
        pairs = np.stack([records.values, outcome.expected], axis=1)
        values |= zip(zip(records.ue, records.ts, strict=True), pairs, strict=True)
        made = outcome.summaries
        for (_, cell), ts, summary in zip(made.cells, made.headers["ts"], made.values, strict=True):
            summaries[cell, ts] = summary.T
    return [case for case in found.shown() if case.incident.event == "close"], values, summaries


@pytest.mark.parametrize("size", [300, 16_384])
def test_a_chart_holds_its_own_ues_values_from_before_the_incident_to_its_close(size):
    closed, values, _ = followed(simulated(20, size))
    of_ues = [case for case in closed if case.incident.ue is not None]
    assert of_ues
    for case in of_ues:
        kpis = [KPIS.index(blame.name) for blame in case.incident.kpis]
        truth = [values[case.incident.ue, ts][:, kpis] for ts in case.ts]
        assert np.array_equal(case.values[:, :2], truth, equal_nan=True)
        arrival = min(ts for ue, ts in values if ue == case.incident.ue)
        assert case.ts[0] == max(arrival, case.incident.since - 1500)
        assert case.incident.reason == "silent" or 0 <= case.incident.ts - case.ts[-1] < 200
        assert len(case.ts) <= 200


@pytest.mark.parametrize("size", [300, 16_384])
def test_a_cells_chart_holds_its_summaries(size):
    closed, _, summaries = followed(simulated(20, size))
    of_cells = [case for case in closed if case.incident.ue is None]
    assert of_cells
    for case in of_cells:
        kpis = list(map(KPIS.index, case.drawn))
        truth = [summaries[case.incident.cell, ts][:, kpis] for ts in case.ts]
        assert np.array_equal(case.values, truth, equal_nan=True)
        assert case.ts[0] < case.incident.since < case.ts[-1] <= case.incident.ts


@pytest.mark.parametrize("name", [UES, WITH_TRAFFIC])
def test_what_is_blamed_and_is_no_kpi_is_drawn_too(name):
    engine = Engine(load_bundle(DEMO))
    page, [records] = Report(engine, "capture"), simulated(10, faults=False)
    outcome, ts = engine.process(records), int(records.ts[-1])
    incident = Incident(
        id="1", event="open", ts=ts, since=ts - 3000, cell="c1", ue=None, severity="minor",
        score=1, ues=8, kpis=[Blame(name, 0, 1)], model="",
    )  # fmt: skip
    page.add(records, replace(outcome, events=[(0, incident)]))
    assert re.search(r'class="observed" d="M0,[^"]* 1000,', page.html())
    assert f"{name} 0, expected 1" in page.html()


@pytest.mark.parametrize(
    ("returns", "ending"), [(100, "The cell came back"), (999, "The cell was still silent")]
)
def test_an_outage_is_drawn_until_its_cell_returns_or_the_capture_ends(tmp_path, returns, ending):
    batches = simulated(110, cells=2, ues=2, faults=False)
    start, heard = batches[0].ts[0], []
    for records in batches:
        second = (records.ts - start) // 1000
        silent = (np.array(records.cell) == "c1") & (second >= 35) & (second < returns)
        heard.append(records[np.flatnonzero(~silent)])
    assert [event.kpis[0].name for event in report(tmp_path, heard)] == ["reports"]
    page = seen(tmp_path)
    assert "Probable outage: the cell has stopped reporting" in page["text"]
    assert ending in page["text"]
    assert f"{min(returns, 110) - 35} s" in page["text"]
    assert page["curves"] == [1000, 1000]


def test_a_bundle_of_format_1_is_drawn_too(tmp_path):
    opened = report(tmp_path, simulated(), model=ROOT / "tests/bundle/format-1")
    assert len(seen(tmp_path)["curves"]) == 2 * sum(len(event.kpis) for event in opened) > 0


def test_a_missing_value_breaks_a_line():
    y = np.array([np.nan, 1, np.nan, 0, 0.5, np.nan, 1])
    assert line(np.arange(7) / 10, y) == "M100,0.0h0M300,100.0h0L 400,50.0 M600,0.0h0"
