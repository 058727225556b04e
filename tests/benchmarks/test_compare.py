import pickle

import msgspec
import pytest

from benchmarks.compare.agreement import TOLERANCE, difference, make_reference, streamed
from benchmarks.compare.contenders import CONTENDERS, PEERS_PYTHON
from benchmarks.compare.rig import Rig
from benchmarks.peers.job import Job
from benchmarks.peers.windows import ArrayWindows, PackedWindows
from ranwatch.events import Result
from ranwatch.kafka.reader import read_topic

decode = msgspec.json.Decoder(Result).decode


@pytest.fixture(scope="module")
def rig(kafka, tmp_path_factory):
    return Rig(kafka.address, tmp_path_factory.mktemp("rig"))


@pytest.fixture(scope="module")
def reference(rig):
    return make_reference(rig, ues=4)


@pytest.fixture(scope="module")
def payloads(rig, reference):
    batches = read_topic(rig.kafka, reference.backlog.topic)
    return [message.value() for batch in batches for message in batch]


@pytest.mark.parametrize("name", CONTENDERS)
def test_a_contender_gives_the_results_of_score(rig, reference, name):
    contender = CONTENDERS[name]
    if contender.command[0] == str(PEERS_PYTHON) and not PEERS_PYTHON.exists():
        pytest.skip("the peers are not installed: run `make bench`")
    assert difference(streamed(rig, contender, reference), reference.results) <= TOLERANCE


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_the_peers_array_windows_give_those_results_at_any_batch_size(reference, payloads, size):
    job = Job(reference.backlog.model)
    windows = ArrayWindows(job)
    batches = (payloads[start : start + size] for start in range(0, len(payloads), size))
    results = [decode(result) for batch in batches for result in windows.score(job, batch)[1]]
    assert len(results) < len(payloads)  # the repeats were skipped
    assert difference(results, reference.results) <= TOLERANCE


def test_the_peers_state_goes_on_from_a_snapshot(reference, payloads):
    job = Job(reference.backlog.model)
    windows, results = ArrayWindows(job), []
    for part in (payloads[:2], payloads[2:900], payloads[900:]):
        results += map(decode, windows.score(job, part)[1])
        windows = pickle.loads(pickle.dumps(windows, pickle.HIGHEST_PROTOCOL))
    assert difference(results, reference.results) <= TOLERANCE


def test_the_peers_packed_windows_give_those_results(reference, payloads):
    job = Job(reference.backlog.model)
    windows, states, pairs = PackedWindows(job), {}, []
    for record in map(job.decode, payloads):
        if state := windows.slide(states.get(record.ue), record):
            states[record.ue] = state
            pairs.append((record, state))
    _, results = windows.score(*zip(*pairs, strict=True))
    assert difference(list(map(decode, results)), reference.results) <= TOLERANCE


@pytest.mark.parametrize(
    "change", [{"ae_error": 1e6}, {"energy": None}, {"cluster": 99}, {"ts": 0}]
)
def test_one_wrong_result_is_a_difference(reference, change):
    *rest, last = reference.results
    wrong = [*rest, msgspec.structs.replace(last, **change)]
    assert difference(wrong, reference.results) > TOLERANCE


def test_a_lost_or_repeated_result_is_a_difference(reference):
    expected = reference.results
    assert difference(expected[1:], expected) > TOLERANCE
    assert difference([*expected, expected[0]], expected) > TOLERANCE
