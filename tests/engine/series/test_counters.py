import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ranwatch.engine.series.counters import Counters
from ranwatch.engine.series.tracker import Tracker
from tests.engine.building import GAP_MS, SCALING, WINDOW, cut, records

NAN = float("nan")


def rates(*batches):
    tracker = Tracker(WINDOW, GAP_MS, SCALING, Counters([0], 20))
    return np.concatenate([tracker.push(records(rows)).values[:, 0] for rows in batches])


def test_a_counter_becomes_its_increase_in_a_period_through_gaps_and_resets():
    steps = [(0, 2**40), (20, 2**40 + 5), (60, 2**40 + 25), (80, NAN), (100, 2**40 + 31)]
    rows = [(ts, "c", "u", total) for ts, total in [*steps, (120, 2), (140, 9)]]
    np.testing.assert_array_equal(rates(rows), [NAN, 5, 10, NAN, 3, NAN, 7])


@given(
    st.lists(
        st.tuples(
            st.sampled_from("12"), st.sampled_from([NAN, 1, 5, 50]), st.sampled_from([20, 6000])
        )
    ),
    st.lists(st.integers(0, 100), max_size=8),
)
def test_the_rates_do_not_depend_on_the_batches(steps, places):
    ts = np.cumsum([step for _, _, step in steps])
    rows = [(at, "c", ue, total) for at, (ue, total, _) in zip(ts, steps, strict=True)]
    np.testing.assert_array_equal(rates(*cut(rows, places)), rates(rows))
