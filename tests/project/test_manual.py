"""The manual's commands, links and generated pages."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from docs.generate import generated
from ranwatch.cli import build
from ranwatch.kafka.connection import list_topics
from ranwatch.kafka.incident_log import latest_incidents
from ranwatch.settings import KafkaSettings
from tests.servers.process import ROOT, eventually

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page, program):
    """Those in blocks and those in running text, in the page's order."""
    shown = re.findall(rf"(?:^(?:\$ )?|`)({program} [^`\n#]+)", page.read_text(), re.MULTILINE)
    in_code = "\n".join(re.findall(r"```.*?```|`[^`]+`", page.read_text(), re.DOTALL))
    return [shlex.split(command) for command in shown if command in in_code]


def shell(script, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.Popen(
        ["bash", "-eu", "-c", script], cwd=folder, env=os.environ | variables | {"PATH": path}
    )


def test_the_generated_pages_are_fresh():
    stale = [path.name for path, text in generated().items() if path.read_text("utf-8") != text]
    assert stale == [], "run `make generate`"


def test_every_command_and_flag_that_is_shown_exists():
    known = get_command(build()).commands
    targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
    shown = [command for page in PAGES for command in commands(page, "ranwatch")]
    assert len(shown) > 30
    for _, name, *words in shown:
        if name not in ("--help", "--version"):
            flags = {o for p in known[name].params for o in (*p.opts, *p.secondary_opts)} | {
                "--help"
            }
            assert {word.split("=")[0] for word in words if word.startswith("--")} <= flags, name
    assert {command[1] for page in PAGES for command in commands(page, "make")} <= set(targets)


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_leads_from_nothing_to_a_report_and_to_live_incidents(tmp_path, kafka):
    shown = {}
    for command in commands(ROOT / "README.md", "ranwatch"):
        line = shlex.join(command).replace("127.0.0.1:9092", kafka.address)
        shown[command[1]] = f"{shown.get(command[1], '')}{line}\n"
    assert shell(shown["simulate"] + shown["train"] + shown["score"], tmp_path).wait() == 0
    assert "critical" in (tmp_path / "report.html").read_text()

    settings = KafkaSettings(broker=kafka.address, output_prefix="readme")
    own = {"RANWATCH_TOPIC": "readme.kpis", "RANWATCH_OUTPUT_PREFIX": "readme"}
    replay = f"ranwatch replay today.csv --speed 0 --broker {kafka.address}"
    with shell(f"exec {shown['run']}", tmp_path, RANWATCH_METRICS_PORT="0", **own) as worker:
        try:
            assert shell(replay, tmp_path, **own).wait() == 0
            eventually(lambda: settings.incidents_topic in list_topics(settings))
            eventually(lambda: latest_incidents(settings))
        finally:
            worker.terminate()
    assert shell(f"{shown['incidents'].strip()} >table", tmp_path, **own).wait() == 0
    assert "critical" in (tmp_path / "table").read_text()


def test_the_guides_walks_through_two_public_captures_end_in_reports(tmp_path, captures):
    (tmp_path / "captures").symlink_to(captures)  # in place of the download
    walks = [
        block for block in blocks(ROOT / "docs/your-data.md", "sh") if "ranwatch fetch" in block
    ]
    assert shell(re.sub(r"ranwatch fetch .*", "", "".join(walks)), tmp_path).wait() == 0
    assert {path.name for path in tmp_path.glob("*.html")} == {"jamming.html", "cells.html"}


def test_the_python_page_runs(tmp_path, scored, capsys):
    for name in ("normal.csv", "today.csv"):
        (tmp_path / name).symlink_to(scored.capture)
    with contextlib.chdir(tmp_path):
        exec(blocks(ROOT / "docs/python.md", "python")[0], names := {})
    assert names["frame"]["score"].notna().all()
