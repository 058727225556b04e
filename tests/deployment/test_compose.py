import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from typer.main import get_command

from ranwatch.cli import build
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from ranwatch.simulator.writing import write_capture
from tests.console.building import Client
from tests.deployment.dashboards import BOARDS, answer, empty_panels, queries
from tests.deployment.stack import Stack, compose_config
from tests.servers.process import ROOT, eventually

ONLY_WITH_INCIDENTS = {"cell: KPIs to blame", "cell: Probable causes", "network: Probable causes"}
ODD_CELL = "north \"1\" & 'b' \\ (a|b).* #é"


@pytest.fixture
def webhook():
    """The address of a local receiver, and the alerts that it has been sent."""
    alerts = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            alerts.extend(a | {"path": self.path} for a in json.loads(body)["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", alerts
        server.shutdown()


def up(stack):
    """Starts all but Grafana, and returns Prometheus."""
    stack.start("kafka")
    stack.start("alertmanager")
    prometheus = stack.start("prometheus")
    assert not stack.healthy("worker")
    stack.start("worker")
    eventually(lambda: prometheus.total("up"), what="a scrape")
    assert not stack.healthy("console")
    stack.start("console")
    stack.start("replay")
    return prometheus


def assert_every_panel_has_data(prometheus, cell, but=frozenset()):
    with contextlib.suppress(TimeoutError):
        eventually(lambda: empty_panels(prometheus, cell) <= but, 45)
    assert empty_panels(prometheus, cell) <= but


def test_the_default_stack_fills_every_panel_and_pages_for_a_fault(tmp_path, webhook):
    address, alerts = webhook
    with Stack(tmp_path, ALERT_WEBHOOK=f"{address}/hook?a=1&b=$2", RANWATCH_WORST_UES="5") as stack:
        stack.prepare()
        [capture] = (stack.work / "capture").iterdir()
        quoted = ODD_CELL.replace('"', '""')
        capture.write_text(capture.read_text().replace(",c1,", f',"{quoted}",'))
        prometheus = up(stack)

        alert = eventually(lambda: next(iter(alerts), None), 90, "an alert")
        assert alert["path"] == "/hook?a=1&b=$2"
        assert alert["status"] == "firing"
        assert alert["labels"]["alertname"] == "RanwatchCellIncident"
        assert alert["labels"]["cell"] == ODD_CELL
        assert alert["labels"]["severity"] in ("major", "critical")
        notes = alert["annotations"]
        assert re.search(r"(sinr|rsrq|rssi) -?[\d.]+, expected -?[\d.]+", notes["description"])
        assert (notes["cause"], notes["severity"]) == ("interference", "critical")
        assert int(notes["ues"]) > 1
        assert re.search(r"Probable interference: \w+ is -?[\d.]+ \(expected", notes["summary"])
        assert re.fullmatch(r"http://127.0.0.1:8480/incidents/[0-9a-f]{16}", notes["incident"])
        assert parse_qs(urlsplit(notes["dashboard"]).query) == {"var-cell": [ODD_CELL]}

        console = Client(f"http://127.0.0.1:{stack.ports[8480]}")
        console.shows(f"/cells/{quote(ODD_CELL, safe='')}", f"in {ODD_CELL}")
        linked = console.shows(urlsplit(notes["incident"]).path, f"Interference in {ODD_CELL}")
        assert "Regime" in linked.text
        assert console.request("/", Host="console:8480").status == 403

        assert_every_panel_has_data(prometheus, ODD_CELL)
        [variable, kpis] = [query for _, query, how in queries("cell") if how == "values"]
        assert answer(prometheus, variable, "values", "") == ["c2", "c3", ODD_CELL]
        assert answer(prometheus, kpis, "values", "") == sorted(KPIS)
        # A name is no pattern: this one would match every cell.
        panels = {f"cell: {panel['title']}" for panel in BOARDS["cell"]["panels"]}
        assert empty_panels(prometheus, ".*") == panels
        rules = prometheus.api("rules")["groups"][0]["rules"]
        assert {rule["health"] for rule in rules} == {"ok"}


def test_a_capture_of_cells_with_no_ues_is_trained_on_and_reaches_the_dashboards(
    tmp_path, captures
):
    relative = os.path.relpath(captures / "oran-sc-qp" / "cells.csv", ROOT)
    with Stack(tmp_path, CAPTURE=relative, RANWATCH_WORST_UES="5") as stack:
        stack.prepare()
        prometheus = up(stack)
        assert_every_panel_has_data(prometheus, "c1/B13", but=ONLY_WITH_INCIDENTS)
        assert len(prometheus.query("ranwatch_records_total")) == 39
        assert prometheus.total("ranwatch_dead_letters_total") == 0


def test_a_folder_replaces_the_last_capture_and_its_model(tmp_path):
    folder = tmp_path / "my captures"
    simulation = Simulation(SimulationSettings(seconds=20, cells=1, ues=3, faults=False))
    list(write_capture(simulation, folder / "a.jsonl"))
    Stack(tmp_path).prepare()
    Stack(tmp_path, CAPTURE=str(folder), RANWATCH_KPIS="sinr,cqi,rsrp").prepare()
    assert [path.name for path in (tmp_path / "work" / "capture").iterdir()] == ["a.jsonl"]
    manifest = json.loads((tmp_path / "work" / "model" / "manifest.json").read_text())
    assert sorted(manifest["kpis"]) == ["cqi", "rsrp", "sinr"]


def test_a_second_up_leaves_the_running_services_and_their_files_alone(tmp_path):
    def prepared():
        Stack(tmp_path).prepare()
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "work").rglob("*")}

    assert prepared() == prepared()
    # Before Compose 5.4, pull_policy: build makes new containers at each `up`.
    services = compose_config()["services"]
    assert {service.get("pull_policy") for service in services.values()} == {None, "never"}
    with_torch = compose_config(CAPTURE="a.csv")["services"]["prepare"]
    assert with_torch["image"] != services["prepare"]["image"]


def test_ue_ids_reach_prometheus_only_on_request():
    def worst_ues(**variables):
        worker = compose_config(**variables)["services"]["worker"]
        name, *arguments = worker["command"]
        given = {key: value for key, value in worker["environment"].items() if value}
        with mock.patch.dict(os.environ, given):
            context = get_command(build()).commands[name].make_context(name, arguments)
        return context.params["worst_ues"]

    assert (worst_ues(), worst_ues(RANWATCH_WORST_UES="5")) == (0, 5)


def test_images_are_pinned_and_ports_are_on_loopback():
    for name, service in compose_config()["services"].items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        assert "healthcheck" in service or name in ("prepare", "replay")
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.match(r"FROM python:\d+\.\d+\.\d+-", dockerfile)
    assert int(re.findall(r"^USER (\d+)", dockerfile, re.M)[-1]) > 0


@pytest.mark.parametrize(("variables", "extra"), [({}, ""), ({"CAPTURE": "a.csv"}, "train")])
def test_torch_is_installed_only_to_train(variables, extra):
    services = compose_config(**variables)["services"]
    assert services["prepare"]["build"]["args"] == {"EXTRA": extra}
    assert "args" not in services["worker"]["build"]


def test_what_dockerignore_lets_through_builds_the_whole_wheel(tmp_path):
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    subprocess.run([sys.executable, "-m", "uv", "build", "--wheel", "-q"], cwd=tmp_path, check=True)
    [wheel] = tmp_path.glob("dist/*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "ranwatch/demo_bundle/scorer.onnx" in names
    assert "ranwatch/report/templates/report.html" in names
    assert {"ranwatch/console/templates/base.html", "ranwatch/console/static/live.js"} <= {*names}
