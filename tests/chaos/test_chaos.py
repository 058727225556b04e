from tests.chaos import cluster
from tests.chaos.faults import run
from tests.worker.comparison import differences, result_key


def test_nothing_is_lost_or_wrong_after_one_fault_of_each_quick_kind(tmp_path):
    names = ["kill_worker", "three_workers", "pause_worker", "kill_worker", "one_worker"]
    for found in run(tmp_path, [*names, "kill_broker", "refuse_writes"], seed=1):
        assert found.expected and (found.lost, found.wrong) == ([], [])


def test_scoring_goes_on_while_one_broker_of_three_is_frozen(tmp_path):
    outcome, stalls = cluster.run(tmp_path, ["freeze_coordinator"], seed=1)
    for found in outcome:
        assert found.expected and (found.lost, found.wrong) == ([], [])
    assert stalls["freeze_coordinator"][0] < 55  # no client waited out its default timeout of 60 s


def test_the_comparison_sees_a_loss_an_extra_result_and_a_wrong_repeat():
    a, b, c = ({"cell": "c", "ue": "u", "ts": ts, "score": 0.5} for ts in range(3))
    found = differences([a, b], [a, a | {"score": 0.500001}, a | {"score": 0.501}, c], result_key)
    assert found == (2, 2, [b], [(a | {"score": 0.501}, a), (c, None)])
