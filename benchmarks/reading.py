"""How fast users' data is read: a large CSV, each format, and the bridge.

    python -m benchmarks.reading [--rows 5000000] [--only csv|formats|bridge]

Times are CPU time. The bridge needs Apache Kafka, which is started as in the tests.
"""

import argparse
import gc
import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from ranwatch.bundle.store import demo_bundle
from ranwatch.capture import open_capture
from ranwatch.codecs.wire import Decoder
from ranwatch.simulator import KPIS
from tests.commands import RANWATCH

READ_ONLY = """
import sys, pathlib
from ranwatch.bundle.store import demo_bundle, read_manifest
from ranwatch.capture import open_capture
capture = open_capture([pathlib.Path(sys.argv[1])], manifest=read_manifest(demo_bundle()))
assert sum(map(len, capture.batches())) == int(sys.argv[2])
"""
T0 = 1_767_225_600_000
UES = 10  # in each message of a format that holds several
RECORDS = 50_000
BATCHES = (4000, 200)  # records: a worker's with a backlog, and with 200 UEs and none


def cost(process: subprocess.Popen) -> tuple[float, float]:
    """The CPU seconds and peak MB of a process, once it has ended well."""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{process.args!r} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def large_csv(folder: Path, rows: int) -> None:
    whole, path = folder / "simulated.csv", folder / "capture.csv"
    size = f"--seconds={rows // 4000 + 10}", "--cells=5", "--ues=20"
    subprocess.run(
        [*RANWATCH, "simulate", f"--out={whole}", *size], check=True, capture_output=True
    )
    print("| rows | file, MB | reading, s | its peak, MB | `score`, s | its peak, MB | share |")
    print("|---|---|---|---|---|---|---|")
    for count in (rows // 10, rows):
        with whole.open("rb") as source, path.open("wb") as target:
            target.writelines(next(source) for _ in range(count + 1))
        reading = cost(subprocess.Popen([sys.executable, "-c", READ_ONLY, path, str(count)]))
        score = [*RANWATCH, "score", path, f"--model={demo_bundle()}", f"--out={os.devnull}"]
        scoring = cost(subprocess.Popen(score, stderr=subprocess.DEVNULL))
        print(
            f"| {count:,} | {path.stat().st_size / 1e6:.0f} | {reading[0]:.1f} | {reading[1]:.0f} "
            f"| {scoring[0]:.1f} | {scoring[1]:.0f} | {reading[0] / scoring[0]:.0%} |"
        )


def kpis(tick: int) -> dict[str, float]:
    return {name: round(1 + (tick * 7 + k) % 97 / 7, 3) for k, name in enumerate(KPIS)}


def older_srsran(tick: int) -> str:
    ues = [{"ue_container": {"pci": 1, "rnti": ue, **kpis(tick + ue)}} for ue in range(UES)]
    return json.dumps({"timestamp": at(tick) / 1000, "ue_list": ues}, indent=2)


def newer_srsran(tick: int) -> str:
    ues = [{"ue": ue, "rnti": ue, **kpis(tick + ue)} for ue in range(UES)]
    return json.dumps(
        {"timestamp": iso(tick), "cells": [{"cell_metrics": {"pci": 1}, "ue_list": ues}]}
    )


def measurement_report(tick: int) -> str:
    ues = [
        {"ue-id": f"u{ue}", "nrCellIdentity": "c1", "servingCellRfReport": kpis(tick + ue)}
        for ue in range(UES)
    ]
    return json.dumps({"ueMeasReport": {"measTimeStampRf": iso(tick), "ueMeasReportList": ues}})


def iso(tick: int) -> str:
    return f"{datetime.fromtimestamp(at(tick) / 1000, UTC):%FT%T.%f}"[:-3]


def at(tick: int) -> int:
    return T0 + 20 * tick


FORMATS: dict[str, Callable[[int], str]] = {
    "native JSON": lambda t: json.dumps({"ts": at(t), "cell": "c", "ue": "u", "kpis": kpis(t)}),
    "flat JSON": lambda t: json.dumps({"ts": at(t), "cell": "c", "ue": "u", **kpis(t)}),
    "srsRAN up to 25.04": older_srsran,
    "srsRAN 25.10": newer_srsran,
    "ueMeasReport": measurement_report,
    "Telegraf JSON": lambda t: json.dumps(
        {"name": "ue", "tags": {"pci": "1", "rnti": "70"}, "fields": kpis(t), "timestamp": at(t)}
    ),
    "Influx line protocol": lambda t: (
        f"ue,pci=1,rnti=70 {','.join(f'{k}={v}' for k, v in kpis(t).items())} {at(t)}000000"
    ),
}


def native(tick: int, **changes: object) -> dict[str, object]:
    return {"ts": at(tick), "cell": "c", "ue": f"u{tick % 200}", "kpis": kpis(tick)} | changes


STYLES: dict[str, Callable[[int], object]] = {
    "the model's own names": native,
    "other spellings": lambda t: native(t, kpis={k.upper(): v for k, v in kpis(t).items()}),
    "a KPI left out": lambda t: native(t, kpis=dict(list(kpis(t).items())[1:])),
    "a KPI null": lambda t: native(t, kpis=kpis(t) | {KPIS[0]: None}),
    "a KPI a bare NaN": lambda t: native(t, kpis=kpis(t) | {KPIS[0]: math.nan}),
    "5 more KPIs": lambda t: native(t, kpis=kpis(t) | dict.fromkeys("abcde", 1.5)),
    "a number for `ue`": lambda t: native(t, ue=t % 200),
    "1 in 20 a heartbeat": lambda t: native(t) if t % 20 else {"ts": at(t), "cell": "c"},
    "arrays of 10": lambda t: [native(t + ue) for ue in range(UES)],
}


def rate(work: Callable[[], int]) -> str:
    """`work` gives the number of records that it read, which must be all."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        assert work() == RECORDS
        seconds.append(time.process_time() - start)
    return f"{round(RECORDS / min(seconds), -3):,.0f}"


def feed(message: Callable[[int], str]) -> list[bytes]:
    count = RECORDS // len(Decoder(KPIS).decode([message(1).encode()]).records)
    return [message(tick).encode() for tick in range(count)]


def decoding(payloads: list[bytes]) -> str:
    """The rate for each size of batch, as cells of a table."""
    decode = Decoder(list(KPIS)).decode

    def work(step: int) -> int:
        starts = range(0, len(payloads), step)
        return sum(len(decode(payloads[it : it + step]).records) for it in starts)

    return " | ".join(rate(partial(work, size * len(payloads) // RECORDS)) for size in BATCHES)


def formats(folder: Path) -> None:
    sizes = " | ".join(f"in batches of {size:,}" for size in BATCHES)
    print(f"| format, 13 KPIs, records/s | {sizes} | from a file |\n|---|---|---|---|")
    path = folder / "messages"
    for name, message in FORMATS.items():
        payloads = feed(message)
        path.write_bytes(b"\n".join(payloads))
        from_file = rate(lambda: sum(map(len, open_capture([path]).batches())))
        print(f"| {name} | {decoding(payloads)} | {from_file} |")
    print(f"\n| native records with | {sizes} |\n|---|---|---|")
    for name, record in STYLES.items():
        print(f"| {name} | {decoding(feed(lambda tick: json.dumps(record(tick))))} |")  # noqa: B023


def bridge(folder: Path, seconds: int = 10) -> None:
    from tests.servers.kafka import Kafka
    from tests.servers.process import free_port

    payloads = [older_srsran(tick).encode() for tick in range(5000)]
    print("| offered, records/s | sent | dropped | per CPU-second, with start-up | peak, MB |")
    print("|---|---|---|---|---|")
    with Kafka(folder / "kafka") as kafka, socket.socket(type=socket.SOCK_DGRAM) as gnb:
        for each_second in (1000, 10_000):  # datagrams
            port = free_port()
            command = [*RANWATCH, "bridge", f"udp://127.0.0.1:{port}", f"--broker={kafka.address}"]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            assert process.stdout and any(b"Listening" in line for line in process.stdout)
            time.sleep(2)  # for the topic to be made
            start = time.monotonic()
            for tick, payload in enumerate(islice(cycle(payloads), seconds * each_second)):
                if (early := start + tick / each_second - time.monotonic()) > 0:
                    time.sleep(early)
                gnb.sendto(payload, ("127.0.0.1", port))
            offered = seconds * each_second * UES
            pace = offered / (time.monotonic() - start)
            time.sleep(2)
            process.send_signal(signal.SIGTERM)
            cpu, peak = cost(process)
            said = process.stdout.read().decode()
            account, dropped = re.findall(r"Sent ([\d,]+) records.* dropped (.*)", said)[-1]
            sent = int(account.replace(",", ""))
            share, speed = f"{sent / offered:.1%}", f"{sent / cpu:,.0f}"
            print(f"| {pace:,.0f} | {share} | {dropped} | {speed} | {peak:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--only", choices=["csv", "formats", "bridge"])
    options = parser.parse_args()
    gc.set_threshold(100_000)  # as every ranwatch command does
    parts = {"csv": lambda it: large_csv(it, options.rows), "formats": formats, "bridge": bridge}
    for name, part in parts.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
            print(flush=True)


if __name__ == "__main__":
    main()
