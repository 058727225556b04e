import numpy as np
import pytest

from ranwatch.kpis.catalogue import look_up
from ranwatch.kpis.classification import KpiClassifier
from ranwatch.kpis.derivation import derive
from tests.engine.networks import Feed

RANDOM = np.random.default_rng(0)
GAUGE = RANDOM.integers(0, 50, (200, 3)).astype(float)
TOTAL = GAUGE.cumsum(axis=0)


def classified(size=1000, **kpis):
    classifier = KpiClassifier(list(kpis), {})
    records = Feed(np.arange(200), ["1", "2", "3"], kpis).records()
    for start in range(0, len(records), size):
        classifier.add(records[start : start + size])
    return {name: (it.entry.kind, it.counter) for name, it in classifier.result().items()}


@pytest.mark.parametrize("size", [1, 1000])
def test_a_counter_is_told_from_its_values_although_it_is_reset(size):
    found = classified(size, tx_bytes=TOTAL % 3000, rx_bytes=GAUGE, k1=TOTAL, rsrp=TOTAL, nack=0.0)
    assert [counter for _, counter in found.values()] == [True, False, True, False, True]


def test_a_constant_is_a_setting_only_if_its_kind_is_unknown():
    found = classified(availability=100.0, k1=3.0, k2=GAUGE)
    assert [kind for kind, _ in found.values()] == ["success", "setting", "unknown"]


@pytest.mark.parametrize(
    ("name", "other", "form"),
    [
        ("dl_nof_nok", "dl_nof_ok", "share_of_both"),
        ("tx_pkts_retries", "tx_ucast_pkts", "share"),
        ("TB.ErrTotNbrDl", "TB.TotNbrDl", "share"),
        ("RRC.ConnEstabSucc", "RRC.ConnEstabAtt", "failed_share"),
    ],
)
def test_a_count_is_divided_by_its_own_attempts(name, other, form):
    entries = {kpi: look_up(kpi) for kpi in (name, "ul_nof_ok", "HO.Att", other)}
    signal = derive(entries, RANDOM.integers(0, 500, (100, 4)).astype(float), {}, "")[0]
    assert (signal.form, signal.other) == (form, other)


@pytest.mark.parametrize(("rate", "pages"), [("dl_bler", False), ("ul_bler", True), ("dcr", True)])
def test_a_count_with_no_attempts_gives_way_to_a_rate_of_the_same_errors(rate, pages):
    entries = {kpi: look_up(kpi) for kpi in ("dl_nack", rate)}
    assert derive(entries, GAUGE[:, :2], {}, "")[0].pages == pages


@pytest.mark.parametrize(
    ("name", "values", "material"),
    [
        ("bler", [0] * 999 + [12], 15),
        ("bler", [0] * 999 + [0.12], 0.15),
        ("availability", [1] * 999 + [65_535], 0.01),
        ("availability", [100] * 999 + [1e30], 1),
    ],
)
def test_percent_is_told_from_a_share_despite_zeros_and_extreme_values(name, values, material):
    signal = derive({name: look_up(name)}, np.array(values, float)[:, None], {}, "")[0]
    assert signal.material == pytest.approx(material)
