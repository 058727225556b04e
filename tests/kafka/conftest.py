import pytest

from tests.kafka.rig import Rig


@pytest.fixture
def rig(kafka, tmp_path):
    with Rig(kafka.address, tmp_path) as rig:
        yield rig
