"""What the command line loads before it has anything to do."""

import os

import pytest

from tests.commands import ranwatch

HEAVY = {"numpy", "onnxruntime", "duckdb", "torch", "faust", "confluent_kafka", "jinja2"}


@pytest.mark.parametrize("command", [[], ["simulate"]])
def test_help_imports_no_heavy_library(command):
    done = ranwatch(*command, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & HEAVY
