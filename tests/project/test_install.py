"""ranwatch as a stranger installs it: into a new environment, away from the checkout."""

import ast
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.servers.process import ROOT

UV = Path(sys.executable).with_name("uv")


def run(*command, cwd, status=0):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


def install(requirement, folder, python=sys.executable):
    if not (folder / "venv").exists():
        run(UV, "venv", "--python", python, "venv", cwd=folder)
    constraints = ("--constraint", ROOT / "constraints.txt")
    run(UV, "pip", "install", "--python", "venv", *constraints, requirement, cwd=folder)
    return folder / "venv" / "bin" / "ranwatch"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--out-dir", folder, cwd=ROOT)  # by way of the source distribution
    return next(folder.glob("*.whl"))


def test_the_wheel_runs_the_demo_without_torch_and_trains_with_the_extra(wheel, tmp_path):
    ranwatch = install(wheel, tmp_path)
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    assert "Summary:" in run(ranwatch, "demo", "--duration", 2, cwd=tmp_path).stdout
    run(ranwatch, "simulate", "--out", "a.csv", "--seconds", 10, "--cells", 1, cwd=tmp_path)
    train = (ranwatch, "train", "a.csv", "--out", "model", "--epochs", 1)
    assert "[train]" in run(*train, cwd=tmp_path, status=1).stderr

    install(f"ranwatch[train] @ {wheel.as_uri()}", tmp_path)
    run(*train, cwd=tmp_path)
    results = run(ranwatch, "score", "a.csv", "--model", "model", cwd=tmp_path).stdout
    assert results.count("\n") == (tmp_path / "a.csv").read_text().count("\n") - 1


def imported(folder):
    """The distributions that the code in a folder imports."""
    modules = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.split(".")[0])
    modules -= {*sys.stdlib_module_names, "ranwatch", "ranwatch_training"}
    distributions = packages_distributions()
    return {canonicalize_name(distributions[module][0]) for module in modules}


def test_the_dependencies_are_those_that_the_code_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    runtime, training = (
        {canonicalize_name(Requirement(line).name) for line in lines}
        for lines in (project["dependencies"], project["optional-dependencies"]["train"])
    )
    # aiokafka is listed only to hold it back, and tzdata is loaded by zoneinfo.
    assert imported("stream") == runtime - {"aiokafka", "tzdata"}
    assert imported("training") - runtime == training
