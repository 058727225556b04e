import re
import subprocess
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.servers.process import ROOT, program


def test_the_github_workflow_passes_actionlint():
    actionlint = program("actionlint", install="micromamba install -c conda-forge actionlint")
    workflow = ROOT / ".github" / "workflows" / "ci.yml"
    check = subprocess.run([actionlint, workflow], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout
    assert "bash .ci/run" in workflow.read_text()


def test_make_help_lists_every_target():
    shown = subprocess.check_output(["make", "-s", "help"], cwd=ROOT, text=True)
    [targets] = re.findall(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert [line.split()[1] for line in shown.splitlines()] == targets.split()


def test_the_constraints_pin_every_dependency_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = {}
    for pin in map(Requirement, (ROOT / "constraints.txt").read_text().splitlines()):
        [exact] = pin.specifier
        pins[canonicalize_name(pin.name)] = exact.version
    for group in project["dependencies"], *project["optional-dependencies"].values():
        for wanted in map(Requirement, group):
            pinned = pins.get(canonicalize_name(wanted.name))
            assert pinned and pinned in wanted.specifier, f"{wanted}: run `make constraints`"
