import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from ranwatch.bundle.store import demo_bundle
from tests.commands import ranwatch
from tests.servers.kafka import Kafka
from tests.servers.process import ROOT
from tests.worker.rig import Rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Their files take longest. One of them at the end of a run would leave the other processes idle.
SLOW_FOLDERS = {"chaos", "deployment", "project", "worker"}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Fills numba's cache first, or each process would compile the engine during its first test."""
    code = "from ranwatch.bundle.store import *; load_bundle(demo_bundle())"
    subprocess.run([sys.executable, "-c", code], check=True)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


@pytest.fixture(scope="session")
def captures():
    """The folder of public captures, laid out as `ranwatch fetch` leaves it."""
    places = [os.environ.get("CAPTURES"), ROOT / "captures", ROOT.parent / "shared" / "data"]
    for place in filter(None, places):
        if Path(place, "tractor").is_dir():
            return Path(place)
    pytest.skip("the public captures are not at hand: run `ranwatch fetch all`")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One Apache Kafka for each test process: use your own topics, and leave it running."""
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def scored(tmp_path_factory):
    """A short simulated capture with a fault, and what `ranwatch score` makes of it."""
    folder = tmp_path_factory.mktemp("scored")
    capture, incidents = folder / "capture.csv", folder / "incidents.jsonl"
    ranwatch("simulate", "--out", capture, "--seconds", 16, "--cells", 2, "--ues", 4, "--seed", 1)
    done = ranwatch("score", capture, "--model", demo_bundle(), "--incidents", incidents)
    return SimpleNamespace(
        capture=capture,
        results=list(map(json.loads, done.stdout.splitlines())),
        incidents=list(map(json.loads, incidents.read_text().splitlines())),
    )


@pytest.fixture
def rig(kafka, tmp_path):
    with Rig(kafka.address, tmp_path) as rig:
        yield rig
