"""What the command line loads before it has anything to do."""

import os
import tomllib

import pytest
from typer.main import get_command

from ranwatch.cli import COMMANDS, build
from tests.commands import ranwatch
from tests.servers.process import ROOT

HEAVY = {"numpy", "onnxruntime", "duckdb", "torch", "faust", "confluent_kafka", "jinja2"}


@pytest.mark.parametrize("command", [[], ["simulate"]])
def test_help_imports_no_heavy_library(command):
    done = ranwatch(*command, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & HEAVY


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert ranwatch("--version").stdout == f"ranwatch {version}\n"


def test_a_port_variable_that_kubernetes_sets_for_a_service_is_no_setting(monkeypatch):
    def parsed(name, value):
        """The command's ports, with all their variables set to `value`."""
        group = get_command(build())
        command = group.commands[name]
        command.params = [it for it in command.params if str(it.envvar).endswith("_PORT")]
        command.callback = lambda **ports: list(ports.values())
        for port in command.params:
            monkeypatch.setenv(port.envvar, value)
        return group([name], standalone_mode=False)

    with_ports = [name for name in COMMANDS if parsed(name, "1234")]
    assert "run" in with_ports
    for name in with_ports:
        assert set(parsed(name, "1234")) == {1234}
        assert parsed(name, "tcp://10.96.0.7:1234") == parsed(name, "")
