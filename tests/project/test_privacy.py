"""Nothing calls home. Each command runs in a network namespace that has only loopback."""

import os
import re
import subprocess
import sys

import pandas as pd
import pytest

from ranwatch.bundle.store import demo_bundle
from tests.commands import RANWATCH
from tests.servers.process import program, unavailable


@pytest.fixture
def isolated(tmp_path):
    """Runs a command with a new HOME, and returns each (address, port) that it tried to reach."""
    unshare = program("unshare", install="apt-get install util-linux")
    ip = program("ip", install="apt-get install iproute2")
    strace = program("strace", install="apt-get install strace")
    namespace = [unshare, "--net", "--map-root-user", "sh", "-c", '"$0" link set lo up && "$@"', ip]
    if problem := subprocess.run([*namespace, "true"], capture_output=True, text=True).stderr:
        unavailable(f"this user may not make a network namespace: {problem}")
    (home := tmp_path / "home").mkdir()
    calls = ["-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    # None of our own variables: one of them may turn off what this test looks for.
    variables = {"HOME": str(home), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}

    def run(*command):
        line = [*namespace, strace, *calls, "-o", "trace", *map(str, command)]
        done = subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        left = [path for path in home.rglob("*") if path.is_file()]
        assert [path for path in left if "matplotlib" not in path.parts] == []  # its list of fonts
        found = re.findall(r'_port=htons\((\d+)\)[^"]*"([^"]+)"', (tmp_path / "trace").read_text())
        return {(address, int(port)) for port, address in found}

    return run


def test_a_demo_that_trains_on_parquet_reaches_only_its_own_broker(isolated, scored, tmp_path):
    """That takes in DuckDB, torch, ONNX Runtime, Faust and librdkafka."""
    pd.read_csv(scored.capture).to_parquet(tmp_path / "capture.parquet")
    [(address, port)] = isolated(*RANWATCH, "demo", "capture.parquet", "--speed", 4)
    assert address == "127.0.0.1" and port != 53


@pytest.mark.parametrize("module", ["ranwatch", "ranwatch.engine.models.scorer"])
def test_the_python_api_leaves_no_device_id(isolated, module):
    script = f"import {module}; ranwatch.load_bundle({str(demo_bundle())!r})"
    assert isolated(sys.executable, "-c", script) == set()
