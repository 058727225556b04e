import pickle

import msgspec
import pytest

from benchmarks.compare.agreement import TOLERANCE, difference, make_reference, results_in, streamed
from benchmarks.compare.contenders import CONTENDERS, PEERS_PYTHON
from benchmarks.compare.page import PAGE, with_section
from benchmarks.compare.rig import Rig
from benchmarks.compare.sections import Sections
from benchmarks.peers.job import Job
from benchmarks.peers.windows import ArrayWindows, PackedWindows
from ranwatch.kafka.reader import read_topic


@pytest.fixture(scope="module")
def rig(kafka, tmp_path_factory):
    return Rig(kafka.address, tmp_path_factory.mktemp("rig"))


@pytest.fixture(scope="module")
def reference(rig):
    return make_reference(rig, ues=4)


@pytest.fixture(scope="module", params=[False, True], ids=["JSON", "frames"])
def frames(request):
    return request.param


@pytest.fixture(scope="module")
def job(reference, frames):
    return Job(reference.backlogs[frames].model, frames)


@pytest.fixture(scope="module")
def payloads(rig, reference, frames):
    batches = read_topic(rig.kafka, reference.backlogs[frames].topic)
    return [message.value() for batch in batches for message in batch]


@pytest.mark.parametrize("name", CONTENDERS)
def test_a_contender_gives_the_results_of_score(rig, reference, name):
    contender = CONTENDERS[name]
    if contender.command[0] == str(PEERS_PYTHON) and not PEERS_PYTHON.exists():
        pytest.skip("the peers are not installed: run `make bench`")
    assert difference(streamed(rig, contender, reference), reference.results) <= TOLERANCE


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_the_peers_array_windows_give_those_results_at_any_batch_size(
    reference, job, payloads, size
):
    windows = ArrayWindows(job)
    batches = (payloads[start : start + size] for start in range(0, len(payloads), size))
    results = results_in(it for batch in batches for it in windows.score(job, batch)[1])
    assert len(results) < reference.backlogs[False].records  # the repeats were skipped
    assert difference(results, reference.results) <= TOLERANCE


def test_the_peers_state_goes_on_from_a_snapshot(reference, job, payloads):
    windows, results = ArrayWindows(job), []
    for part in (payloads[:2], payloads[2:300], payloads[300:]):
        results += results_in(windows.score(job, part)[1])
        windows = pickle.loads(pickle.dumps(windows, pickle.HIGHEST_PROTOCOL))
    assert difference(results, reference.results) <= TOLERANCE


def test_the_peers_packed_windows_give_those_results(reference, job, payloads, frames):
    windows, states, pairs = PackedWindows(job), {}, []
    for item in map(job.decode, payloads):
        if frames:
            pairs.append((item, windows.slide_frame(states, item)))
        elif state := windows.slide(states.get(item.ue), item):
            states[item.ue] = state
            pairs.append((item, state))
    _, results = windows.score(*zip(*pairs, strict=True))
    assert difference(results_in(results), reference.results) <= TOLERANCE


@pytest.mark.parametrize("name", ["machine", *Sections.USUAL])
def test_each_section_replaces_its_own_part_of_the_speed_page(name):
    page = with_section(PAGE.read_text(), name, "the old table\n")
    assert page.count("the old table") == 1
    assert with_section(page, name, "the \\1 table\n") == page.replace("the old t", "the \\1 t")
    assert page.count("<!-- end -->") == len(Sections.USUAL) + 1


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
