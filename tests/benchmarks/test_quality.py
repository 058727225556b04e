from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks.quality import forests, measures
from benchmarks.quality.pages import write_pages


def close(since, ts, ue=None, cell="c"):
    return SimpleNamespace(event="close", cell=cell, ue=ue, since=since, ts=ts)


def test_rows_count_in_an_incident_of_their_own_ue_or_cell():
    ts = np.arange(100)
    of_a = pd.DataFrame({"ts": ts, "cell": "c", "ue": "a", "label": (ts >= 20) & (ts < 40)})
    test = pd.concat([of_a, of_a.assign(ue="b", label=False)]).sample(frac=1, random_state=0)
    events = [close(30, 54, "a"), close(90, 91), close(0, 99, cell="another")]
    # Ten of a's rows after the fault are not judged. Five more are disturbed, and two of each UE.
    assert measures.coverage(test, events) == pytest.approx((10 / 20, 9 / 170))


@pytest.mark.parametrize("name", forests.PEERS)
def test_a_peer_finds_a_plain_fault_and_its_cache_follows_the_data(name, tmp_path, monkeypatch):
    monkeypatch.setattr(forests, "CACHE", tmp_path)
    values = np.random.default_rng(0).normal(size=(900, 2)) * [1, 1000]
    table = pd.DataFrame(values, columns=["x", "y"]).assign(ts=range(900), cell="c", ue="a")
    training, clean = table[:600], table[600:].assign(label=lambda it: it["ts"] >= 880)
    faulty = clean.assign(x=clean["x"] + 8 * clean["label"])
    before, after = (forests.cached(name, training, test) for test in (clean, faulty))
    assert measures.auroc(faulty, after) > 0.95 > measures.auroc(faulty, before)
    assert np.array_equal(forests.cached(name, training, faulty), after)


def test_writing_one_part_leaves_the_others(tmp_path):
    page = tmp_path / "incidents.md"
    page.write_text("old head\n<!-- part: simulator -->\nkept\n<!-- part: week -->\nstale\n")
    write_pages(tmp_path, "week", {"weeks": {"1h": ([50], "fresh")}})
    text = page.read_text()
    assert ("kept" in text, "fresh" in text, "stale" in text) == (True, True, False)
