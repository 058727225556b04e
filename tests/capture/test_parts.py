import json
from random import Random

import pytest

from ranwatch.capture import open_capture, store

T0 = 1_767_225_600_000


@pytest.mark.parametrize("rows_at_once", [20, 100_000])
def test_records_in_parts_are_merged_in_any_order_though_some_come_twice(
    tmp_path, monkeypatch, rows_at_once
):
    monkeypatch.setattr(store, "ROWS_AT_ONCE", rows_at_once)
    whole = [(T0 + 20 * n, ue, [n, n + 0.5, -n]) for n in range(50) for ue in "uv"]
    lines = [
        json.dumps({"ts": ts, "cell": "c", "ue": ue, "kpis": {kpi: value}})
        for ts, ue, values in whole
        for kpi, value in zip(("cqi", "sinr", "rsrp"), values, strict=True)
    ]
    lines += lines[:100]
    Random(0).shuffle(lines)
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    capture = open_capture([tmp_path / "a.jsonl"])
    columns = list(map(capture.kpis.index, ("cqi", "sinr", "rsrp")))
    found = [
        row
        for it in capture.batches()
        for row in zip(it.ts.tolist(), it.ue, it.values[:, columns].tolist(), strict=True)
    ]
    assert (sorted(found), capture.records, capture.period_ms) == (whole, 100, 20)
    assert [row[0] for row in found] == [row[0] for row in whole]
