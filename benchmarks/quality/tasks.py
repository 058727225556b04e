"""The public captures, cut into the parts that each task trains and tests on."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ranwatch.records import Records
from ranwatch_training.evaluation.sources import InMemory

# To train on, and to test on. Both have `ts`, `cell`, `ue` and the KPIs, and the test has `label`.
Task = tuple[pd.DataFrame, pd.DataFrame]

FIELD = "daisy-5g-jamming/real_laboratory_test_field"
TRIAL_7 = "tractor/SingleUE/Trial7/Raw"
ORAN_KPIS = ["prb_usage", "throughput", "rsrp", "rsrq", "rssinr"]
NEIGHBOURS = [f"{kpi}_nb{cell}" for cell in range(5) for kpi in ("rsrp", "rsrq", "rssinr")]
TRACTOR_KPIS = [
    "dl_mcs", "dl_n_samples", "dl_buffer", "tx_brate", "tx_pkts", "dl_cqi", "ul_mcs",
    "ul_n_samples", "ul_buffer", "rx_brate", "rx_errors", "ul_sinr", "sum_granted_prbs",
]  # fmt: skip
_JAMMED_SPEED_TEST = "day_2/no_movement_jamming_ping_and_speedtest"
_BOX_START_MS, _BOX_PERIOD_MS = 1_700_000_000_000, 210  # the file has no times


def _table(ts: object, ue: object, label: object, kpis: pd.DataFrame) -> pd.DataFrame:
    """Every task is one cell."""
    identity = pd.DataFrame({"ts": ts, "cell": "c", "ue": ue, "label": label}, kpis.index)
    return identity.join(kpis.astype(float))


def _task(training: Sequence[pd.DataFrame], test: Sequence[pd.DataFrame]) -> Task:
    known, unknown = (pd.concat(parts, ignore_index=True) for parts in (training, test))
    return known.drop(columns="label"), unknown


def _daisy(root: Path, name: str, jammed: bool = False) -> pd.DataFrame:
    """The file's name is added to each RNTI, as files use the same ones."""
    read = pd.read_csv(root / FIELD / f"{name}.csv")
    ue = f"{Path(name).name}-" + read["RNTI"].astype(str)
    return _table(read["TIME"], ue, int(jammed), read.iloc[:, 2:])


def _halved(root: Path, clean: list[str], jammed: list[str]) -> Task:
    """Trains on the first half of each clean file."""
    files = [_daisy(root, name) for name in clean]
    test = [file[len(file) // 2 :] for file in files]
    test += [_daisy(root, name, jammed=True) for name in jammed]
    return _task([file[: len(file) // 2] for file in files], test)


def daisy1(root: Path) -> Task:
    clean, jammed = ([f"day_1/{k}_data_{n}" for n in range(1, 5)] for k in ("normal", "jamming"))
    return _halved(root, clean, jammed)


def daisy2(root: Path) -> Task:
    return _halved(root, ["day_2/no_jamming"], [_JAMMED_SPEED_TEST])


def daisy2_traffic(root: Path) -> Task:
    names = ("only_ping", "ping_and_speedtest")
    test = [_daisy(root, f"day_2/no_movement_no_jamming_{name}") for name in names]
    test.append(_daisy(root, _JAMMED_SPEED_TEST, jammed=True))
    return _task([_daisy(root, "day_2/no_jamming")], test)


def box(root: Path) -> Task:
    read = pd.read_csv(root / "daisy-5g-jamming/shielding_box/merged_data_preprocessed.csv")
    row = np.arange(len(read))
    ts, ue = _BOX_START_MS + _BOX_PERIOD_MS * row, "r" + read["RNTI"].astype(str)
    whole = _table(ts, ue, read["Jammer_On"].astype(int), read.loc[:, "CQI":"Meas_Gap"])
    clean = (row >= 2231) & (row < 11_000)
    return _task([whole[clean]], [whole[~clean]])


def valid_csv(root: Path, kpis: list[str]) -> pd.DataFrame:
    read = pd.read_csv(root / "oran-sc-ad/valid.csv")
    ts = pd.to_datetime(read["measTimeStampRf"]).dt.as_unit("ms").astype(np.int64)
    return _table(ts, read["ue-id"], read["Anomaly"], read[kpis])


def oran(root: Path) -> Task:
    whole = valid_csv(root, ORAN_KPIS).sort_values(["ue", "ts"], kind="stable")
    trains = whole["ue"].isin(whole["ue"].unique()[::2])
    return _task([whole[trains & (whole["label"] == 0)]], [whole[~trains]])


def clean_tractor_traffic(root: Path) -> Task:
    """Sensor traffic trains, and the other classes test. Each file is one UE."""
    training, test = [], []
    for path in sorted((root / TRIAL_7).glob("*.csv")):
        read = pd.read_csv(path)
        kpis = read.drop(columns=["Timestamp", "IMSI", "RNTI", "slice_id"])
        kpis = kpis.loc[:, ~kpis.columns.str.startswith("Unnamed")]
        part = training if path.name.startswith("mmtc") else test
        part.append(_table(read["Timestamp"], path.stem, 0, kpis))
    return _task(training, test)


def in_memory(table: pd.DataFrame, period_ms: float) -> InMemory:
    """For the papers' experiments, which need no engine."""
    table, kpis = table.sort_values("ts", kind="stable"), list(table)[4:]
    ts, label = table["ts"].to_numpy(), table["label"].to_numpy(float)
    names = table["cell"].tolist(), table["ue"].tolist()
    return InMemory(Records(ts, *names, table[kpis].to_numpy(), ts < 0, label), kpis, period_ms)


def tractor_blocks(root: Path) -> tuple[InMemory, InMemory]:
    """Each file is cut into 40 blocks, of which every tenth trains. No window spans two."""
    parts, start = [], 0
    for path in sorted((root / TRIAL_7).glob("*.csv")):
        if path.name.startswith(("embb", "mmtc", "urll")):
            read = pd.read_csv(path).rename(columns=lambda name: name.split(" ")[0])
            row = np.arange(len(read))
            block = (row * 40 // len(row)).astype(str)
            part = _table(250 * (start + row), block, np.nan, read[TRACTOR_KPIS])
            parts.append(part.assign(cell=path.name))
            start += len(row)
    whole = in_memory(pd.concat(parts), 250)
    trains = np.array(whole.rows.ue).astype(int) % 10 == 0
    return whole.where(trains), whole.where(~trains)


DETECTION: dict[str, Callable[[Path], Task]] = {
    task.__name__.replace("_", "-"): task
    for task in (daisy1, daisy2, daisy2_traffic, box, oran, clean_tractor_traffic)
}
