"""The public captures, cut into the parts that each task trains and tests on."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ranwatch.records import Records
from ranwatch_training.evaluation.sources import InMemory

Table = dict[str, np.ndarray]  # columns of text
Task = tuple[InMemory, InMemory]  # to train on, with no labels; to test on, with them

FIELD = "daisy-5g-jamming/real_laboratory_test_field"
ORAN_KPIS = ["prb_usage", "throughput", "rsrp", "rsrq", "rssinr"]
NEIGHBOURS = [f"{kpi}_nb{cell}" for cell in range(5) for kpi in ("rsrp", "rsrq", "rssinr")]
TRACTOR_KPIS = [
    "dl_mcs", "dl_n_samples", "dl_buffer", "tx_brate", "tx_pkts", "dl_cqi", "ul_mcs",
    "ul_n_samples", "ul_buffer", "rx_brate", "rx_errors", "ul_sinr", "sum_granted_prbs",
]  # fmt: skip


def read(path: Path) -> Table:
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    columns = np.array([row for row in rows if len(row) == len(header)]).T
    return {name.split(" ")[0]: column for name, column in zip(header, columns, strict=True)}


def _records(
    table: Table, kpis: list[str], ts: np.ndarray, cell: str, ue: np.ndarray, label: np.ndarray
) -> Records:
    values = np.column_stack([table[kpi] for kpi in kpis])
    values = np.where(values == "", "nan", values).astype(float)
    count = len(ts)
    records = Records(ts, [cell] * count, ue.tolist(), values, np.zeros(count, bool), label)
    return records[np.argsort(ts, kind="stable")]


def _joined(parts: Sequence[Records], kpis: list[str], period_ms: float) -> InMemory:
    ts, values, heartbeat, label = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("ts", "values", "heartbeat", "label")
    )
    cell, ue = ([x for part in parts for x in getattr(part, name)] for name in ("cell", "ue"))
    return InMemory(Records(ts, cell, ue, values, heartbeat, label), kpis, period_ms)


def _unlabelled(source: InMemory) -> InMemory:
    return replace(source, rows=replace(source.rows, label=None))


def daisy(root: Path, clean: list[str], jammed: list[str]) -> Task:
    """Trains on the first half of each clean file. Each file is a cell, to keep RNTIs apart."""
    train, test = [], []
    for name in clean + jammed:
        table = read(root / FIELD / f"{name}.csv")
        kpis, ts = list(table)[2:], table["TIME"].astype(np.int64)
        label = np.full(len(ts), float(name in jammed))
        records = _records(table, kpis, ts, name, table["RNTI"], label)
        half = 0 if name in jammed else len(records) // 2
        train.append(records[:half])
        test.append(records[half:])
    return _unlabelled(_joined(train, kpis, 210)), _joined(test, kpis, 210)


def daisy1(root: Path) -> Task:
    clean, jammed = ([f"day_1/{k}_data_{n}" for n in range(1, 5)] for k in ("normal", "jamming"))
    return daisy(root, clean, jammed)


def daisy2(root: Path) -> Task:
    return daisy(root, ["day_2/no_jamming"], ["day_2/no_movement_jamming_ping_and_speedtest"])


def box(root: Path) -> Task:
    table = read(root / "daisy-5g-jamming/shielding_box/merged_data_preprocessed.csv")
    names, row = list(table), np.arange(len(table["RNTI"]))
    kpis = names[names.index("CQI") : names.index("Meas_Gap") + 1]
    records = _records(
        table, kpis, 210 * row, "box", table["RNTI"], table["Jammer_On"].astype(float)
    )
    whole, clean = InMemory(records, kpis, 210), (row >= 2231) & (row < 11_000)
    return _unlabelled(whole.where(clean)), whole.where(~clean)


def valid_csv(root: Path, kpis: list[str]) -> InMemory:
    table = read(root / "oran-sc-ad/valid.csv")
    ts = table["measTimeStampRf"].astype("datetime64[ms]").astype(np.int64)
    records = _records(table, kpis, ts, "oran", table["ue-id"], table["Anomaly"].astype(float))
    return InMemory(records, kpis, 60)  # the median step


def oran(root: Path) -> Task:
    whole = valid_csv(root, ORAN_KPIS)
    trains = np.unique(np.array(whole.rows.ue), return_inverse=True)[1] % 2 == 0
    return _unlabelled(whole.where(trains & (whole.rows.label == 0))), whole.where(~trains)


def tractor(root: Path) -> Task:
    """Each file is cut into 40 blocks, of which every tenth trains. No window spans two."""
    parts = []
    for path in sorted((root / "tractor/SingleUE/Trial7/Raw").glob("*.csv")):
        if path.name.startswith(("embb", "mmtc", "urll")):
            table = read(path)
            row = np.arange(len(table["IMSI"]))
            block = row * 40 // len(row)
            parts.append(
                _records(table, TRACTOR_KPIS, 250 * row, path.name, block.astype(str), row * np.nan)
            )
    whole = _joined(parts, TRACTOR_KPIS, 250)
    trains = np.array(whole.rows.ue).astype(int) % 10 == 0
    return whole.where(trains), whole.where(~trains)


DETECTION: dict[str, Callable[[Path], Task]] = {
    task.__name__: task for task in (daisy1, daisy2, oran, box)
}
