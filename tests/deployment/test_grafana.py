import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from grafana import alerts, generate
from grafana.site import Site
from tests.deployment.alert_cases import CASES
from tests.deployment.dashboards import BOARDS, queries
from tests.deployment.stack import compose_config
from tests.servers.process import ROOT
from tests.servers.prometheus import promtool

GRAFANA = ROOT / "grafana"


def test_the_generated_files_are_not_stale():
    files = generate.files()
    assert set(GRAFANA.glob("dashboards/*")) <= set(files)
    for path, text in files.items():
        assert path.read_text() == text, f"{path.name} is stale: run `make generate`"


def assert_promtool_passes(*command):
    run = subprocess.run([promtool(), *command], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_promtool_accepts_the_configuration():
    assert_promtool_passes("check", "config", GRAFANA / "prometheus" / "prometheus.yml")


@pytest.mark.parametrize("seconds", [15, 60])
def test_the_rules_fire_as_they_should_at_each_interval(tmp_path, seconds):
    tests = {
        "rule_files": [str(GRAFANA / "prometheus" / "alerts.yml")],
        "evaluation_interval": f"{seconds}s",
        "tests": [case.for_promtool(seconds) for case in CASES],
    }
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    assert_promtool_passes("test", "rules", tmp_path / "tests.yml")


def test_the_job_and_the_links_are_settings(tmp_path):
    settings = {
        "job": "ran-b",
        "console-url": "https://noc.example/console/",
        "grafana-url": "http://127.0.0.1:8480",  # the console's default must not be replaced twice
        "runbook-url": "https://wiki.example/runbook",
    }
    flags = [f"--{name}={value}" for name, value in settings.items()]
    command = [sys.executable, "-m", "grafana.generate", f"--out={tmp_path}", *flags]
    subprocess.run(command, cwd=ROOT, check=True)
    file = tmp_path / "prometheus" / "alerts.yml"
    assert_promtool_passes("check", "rules", file)
    rules = yaml.safe_load(file.read_text())["groups"][0]["rules"]
    notes = rules[0]["annotations"]
    assert notes["incident"].startswith("https://noc.example/console/incidents/{{")
    assert notes["dashboard"].startswith("http://127.0.0.1:8480/d/ranwatch-cell")
    assert notes["runbook"] == "https://wiki.example/runbook#ranwatchcellincident"
    boards = [path.read_text() for path in tmp_path.glob("dashboards/*")]
    assert len(boards) == 3 and all('"https://noc.example/console/"' in it for it in boards)
    assert set(re.findall(r'job=\\"(.*?)\\"', json.dumps(rules) + "".join(boards))) == {
        "ran-b",
        "ran-b-retrain",
    }


def test_a_setting_that_would_break_out_of_a_query_is_refused():
    with pytest.raises(ValueError, match="--job"):
        Site(job='a"} or up{b="')


def test_every_alert_has_a_test_in_which_it_fires_and_a_runbook_entry():
    names = [rule["alert"] for rule in alerts.RULES]
    fired = {name for case in CASES for found in case.firing.values() for name, *_ in found}
    assert {f"Ranwatch{name}" for name in fired} == set(names)
    assert re.findall(r"^## (Ranwatch\w+)", (ROOT / "docs/runbook.md").read_text(), re.M) == names


def test_no_query_or_rule_reads_a_candidate_worker():
    texts = [query for name in BOARDS for _, query, _ in queries(name)]
    for text in [*texts, *(rule["expr"] for rule in alerts.RULES)]:
        selectors = re.findall(r'\b(?:ranwatch_\w+|process_\w+|up)\b(\{job="[^"]*")?', text)
        job = "ranwatch-retrain" if "ranwatch_retrain_" in text else "ranwatch"
        assert set(selectors) == {f'{{job="{job}"'}, text


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_panels_fill_the_grid_and_each_has_a_unit_thresholds_and_help(board):
    squares = []
    for panel in board["panels"]:
        defaults, at = panel["fieldConfig"]["defaults"], panel["gridPos"]
        assert defaults["unit"] and defaults["thresholds"]["steps"][0]["value"] is None
        assert panel["description"].endswith(".")
        columns, rows = range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])
        squares += [(y, x) for y in rows for x in columns]
    assert sorted(squares) == [divmod(square, 24) for square in range(len(squares))]


def test_links_lead_to_a_dashboard_and_encode_the_cells_name():
    links = re.findall(r'"url": "/d/([\w-]+)\?([^"]*)"', json.dumps(BOARDS))
    assert {uid for uid, _ in links} == {BOARDS["cell"]["uid"]}
    assert all(re.match(r"var-cell=\$\{[\w.]+:percentencode\}&", rest) for _, rest in links)
    paged = {
        rule["annotations"]["dashboard"].split("/d/")[1].split("?")[0] for rule in alerts.RULES
    }
    assert paged <= {board["uid"] for board in BOARDS.values()}


def test_provisioning_matches_what_compose_mounts_and_prometheus_does():
    grafana = compose_config()["services"]["grafana"]
    mounts = {mount["target"]: Path(mount["source"]) for mount in grafana["volumes"]}

    def provisioned(kind, key):
        [file] = mounts[f"/etc/grafana/provisioning/{kind}"].iterdir()
        [entry] = yaml.safe_load(file.read_text())[key]
        return entry

    folder = provisioned("dashboards", "providers")["options"]["path"]
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert (mounts[folder] / home.relative_to(folder)).is_file()
    source = provisioned("datasources", "datasources")
    prometheus = yaml.safe_load((GRAFANA / "prometheus" / "prometheus.yml").read_text())
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]
