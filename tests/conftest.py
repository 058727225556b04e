import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.servers.kafka import Kafka
from tests.servers.process import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
    """One Apache Kafka for all tests: use topics and groups of your own, and leave it running."""
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker
