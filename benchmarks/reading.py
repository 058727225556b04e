"""How fast users' data is read: a large CSV, each format, and the bridge.

    python -m benchmarks.reading [--rows 5000000] [--only csv|formats|bridge]

Times are CPU time. The bridge needs Apache Kafka, which is started as in the tests.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from ranwatch.bundle import demo_bundle
from ranwatch.formats.capture import open_capture
from ranwatch.formats.feeds import read_reports
from ranwatch.formats.wire import Decoder
from ranwatch.simulator import KPIS

RANWATCH = [sys.executable, "-m", "ranwatch"]
READ_ONLY = """
import sys, pathlib
from ranwatch.bundle import demo_bundle, read_manifest
from ranwatch.formats.capture import open_capture
capture = open_capture([pathlib.Path(sys.argv[1])], manifest=read_manifest(demo_bundle()))
assert sum(map(len, capture.batches())) == int(sys.argv[2])
"""
T0 = 1_767_225_600_000
UES = 10  # in each message of a format that holds several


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


def formats(folder: Path, records: int = 50_000) -> None:
    def rate(work: Callable[[], int]) -> str:
        seconds = []
        for _ in range(3):
            start = time.process_time()
            assert work() == records
            seconds.append(time.process_time() - start)
        return f"{round(records / min(seconds), -3):,.0f}"

    print("| format, 13 KPIs | worker's decoder, records/s | file, records/s |\n|---|---|---|")
    decode, path = Decoder(list(KPIS)).decode, folder / "messages"
    for name, message in FORMATS.items():
        count = records // len(read_reports(message(0).encode()))
        payloads = [message(tick).encode() for tick in range(count)]
        path.write_bytes(b"\n".join(payloads))
        batches = [payloads[it : it + 1000] for it in range(0, count, 1000)]
        live = rate(lambda: sum(len(decode(it).records) for it in batches))  # noqa: B023
        print(
            f"| {name} | {live} | {rate(lambda: sum(map(len, open_capture([path]).batches())))} |"
        )


def bridge(folder: Path, datagrams: int = 20_000, each_second: int = 1000) -> None:
    from tests.servers.kafka import Kafka
    from tests.servers.process import free_port

    port, payloads = free_port(), [older_srsran(tick).encode() for tick in range(datagrams)]
    with Kafka(folder / "kafka") as kafka, socket.socket(type=socket.SOCK_DGRAM) as gnb:
        command = [*RANWATCH, "bridge", f"udp://127.0.0.1:{port}", f"--broker={kafka.address}"]
        process = subprocess.Popen(command, stderr=subprocess.PIPE)
        assert process.stderr and any(b"Listening" in line for line in process.stderr)
        start = time.monotonic()
        for tick, payload in enumerate(payloads):
            time.sleep(max(0, start + tick / each_second - time.monotonic()))
            gnb.sendto(payload, ("127.0.0.1", port))
        time.sleep(2)
        process.send_signal(signal.SIGTERM)
        seconds, peak = cost(process)
    print(
        f"Offered {datagrams * UES:,} records at {each_second * UES:,} a second: "
        f"{datagrams * UES / seconds:,.0f} per CPU-second with start-up, at {peak:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--only", choices=["csv", "formats", "bridge"])
    options = parser.parse_args()
    parts = {"csv": lambda it: large_csv(it, options.rows), "formats": formats, "bridge": bridge}
    for name, part in parts.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
            print(flush=True)


if __name__ == "__main__":
    main()
