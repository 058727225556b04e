from types import SimpleNamespace

import pytest

from benchmarks.week import count, following_week, table, training_days

MINUTE = 60_000


def opening(cell, ts, since=None, ue=None):
    return SimpleNamespace(cell=cell, ts=ts, since=since or ts, ue=ue)


def test_the_week_begins_where_a_healthy_training_day_ends():
    day, week = training_days("15min"), following_week("15min")
    assert not day.faults
    assert list(day.batches())[-1].ts[-1] + 15 * MINUTE == next(week.batches()).ts[0]


def test_pages_are_counted_against_the_faults_of_their_own_cell():
    week = following_week("15min")
    caught, late, *missed = (fault for fault in week.faults if fault.whole_cell)
    of_one_ue = next(fault for fault in week.faults if fault.kind == "coverage_hole")
    false_pages = [
        opening(caught.cell, caught.start_ts - MINUTE),
        opening(caught.cell, caught.end_ts),
        opening("c7", caught.start_ts),
    ]
    other_ue = opening(of_one_ue.cell, of_one_ue.start_ts, ue="another")
    explained = [
        opening(caught.cell, caught.start_ts + 15 * MINUTE),
        opening(late.cell, late.end_ts, since=late.start_ts),
        opening(of_one_ue.cell, of_one_ue.start_ts, ue=of_one_ue.ues[0]),
    ]
    counts = count(week, [*false_pages, other_ue, *explained])

    delays = sorted(delay for delays in counts.delays.values() for delay in delays)
    assert delays == [15 * MINUTE] + [float("inf")] * (1 + len(missed))
    assert counts.false_pages == false_pages
    assert counts.new_cell_pages == false_pages[2:]
    assert counts.false_ue_incidents == [other_ue]
    assert counts.cell_weeks == pytest.approx(6.5)
    assert f"| all | {len(delays)} | {1 / len(delays):.0%} | 15min |" in table(counts)
    assert "| false pages | 3 | 0.46 per cell-week |" in table(counts)
