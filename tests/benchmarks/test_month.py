import numpy as np

from benchmarks.month.scenario import FAULTS, HOUR_MS, Month


def test_pages_are_compared_with_the_months_faults_and_its_upgrade():
    month = Month(seed=0)
    first, upgrade = month.faults[0], month.upgrade

    def page(cell, ts):
        return {"cell": cell, "since": ts, "ts": ts}

    pages = [
        page(first.cell, first.start_ts + HOUR_MS),
        page(upgrade.cell, upgrade.start),
        again := page(upgrade.cell, upgrade.start + HOUR_MS),
        in_maintenance := page(month.maintenance.cell, month.maintenance.start),
    ]
    assert month.delays(pages) == [HOUR_MS] + [None] * (FAULTS - 1)
    assert month.false_pages(pages) == [again, in_maintenance]
    assert np.ptp([fault.strength for fault in month.faults]) > 0.7
