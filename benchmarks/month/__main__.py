"""Runs a simulated month through Apache Kafka, from an empty model folder, and counts the pages.

The only human steps are one maintenance notice and one `accept`. Input that is older than 24
simulated hours is deleted, as retention would.

python -m benchmarks.month [--seed N] [--every 4d] [--keep FOLDER]
"""

import argparse
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.month.scenario import DAY_MS, DAYS, HOUR_MS, TIMEZONE, Month
from ranwatch.bundle.store import is_empty
from ranwatch.codecs.durations import format_duration
from ranwatch.codecs.json_output import encode_records
from ranwatch.simulator import KPIS
from ranwatch.worker.checkpoints import Checkpoints, read_pointer
from tests.commands import RANWATCH, ranwatch
from tests.servers.kafka import Kafka
from tests.servers.process import eventually
from tests.worker.rig import Rig, WorkerProcess, flags

STEP_HOURS = 8
_ACTION_SECONDS = 2  # for the worker to read an action, before hours of input follow it
# By day and hour. One is while the upgrade's incident is open. After the last, memory is watched.
KILLS = (3, 0), (6, 16), (11, 8), (14, 16), (16, 0)
SHOWN_DAYS = 5, 10, 17, 20, 23, 26, 28, 30
# A worker saves its baselines each 10 minutes of the wall clock, which is less than a period here.
WORKER = [
    sys.executable,
    "-c",
    "from ranwatch import cli; from ranwatch.worker import baselines; "
    "baselines._SAVE_SECONDS = 0; cli.main()",
]


def resident_mib(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


class MonthRun:
    def __init__(self, rig, month, every):
        self.rig, self.month = rig, month
        shutil.rmtree(rig.model)
        rig.model.mkdir()
        self.worker = self.new_worker()
        settings = flags(**rig.place, model=rig.model, every=every, timezone=TIMEZONE)
        command = [*RANWATCH, "retrain", *settings, "--metrics-port=0"]
        self.retrain = rig.enter_context(WorkerProcess(rig.folder / "retrain", command))
        self.sent, self.accepted, self.sizes = 0, None, {}
        self._ends = []  # of the input topic, after each step

    def new_worker(self):
        return self.rig.worker(WORKER, cell_timeout_seconds=60, commit_seconds=0.2)

    def pages(self):
        events = {it["id"]: it for it in self.rig.read("incidents") if it["event"] == "open"}
        return sorted((it for it in events.values() if it["ue"] is None), key=lambda it: it["ts"])

    def step(self, parts, now):
        rig, month, day = self.rig, self.month, (now - self.month.start) / DAY_MS
        is_last_before = now <= month.maintenance.start + STEP_HOURS * HOUR_MS
        if is_last_before and now > month.maintenance.start:
            notice = flags(**rig.place, start=month.maintenance.start)
            ranwatch("maintenance", month.maintenance.cell, "--for=4h", *notice)
            time.sleep(_ACTION_SECONDS)
        for records in parts:
            rig.sender.send(rig.kafka.topic, records.cell, encode_records(records, KPIS))
            self.sent += len(records)
        rig.sender.flush()
        if any(now == month.at(*kill) for kill in KILLS):
            self.worker.process.kill()  # with this step's input unread, or half done
            self.worker = self.new_worker()
        self.wait(has_enough=now >= month.at(0, 16))
        self.delete_old_input()
        if not self.accepted and month.upgrade.has(now - 4 * HOUR_MS):
            self.accepted = month.upgrade_page(self.pages())
            if self.accepted:
                ranwatch("accept", self.accepted["id"], *flags(**rig.place))
                time.sleep(_ACTION_SECONDS)
        if day in SHOWN_DAYS:
            self.sizes[int(day)] = self.measure()
            print(f"day {day:.0f}: {self.sizes[int(day)]}", file=sys.stderr)

    def wait(self, has_enough):
        """The hours of a step are long enough for both programs to finish with it."""
        retrain = self.retrain

        def is_idle():
            assert retrain.process.poll() is None, retrain.said
            return retrain.total("retrain_feed_records") == self.sent

        eventually(is_idle, 1800, f"retrain to read the step; see {retrain.log}")
        if has_enough:
            eventually(lambda: not is_empty(self.rig.model), 1800, f"a model; see {retrain.log}")
            for _ in range(5):  # the first start compiles the detector
                with suppress(TimeoutError):
                    return self.rig.drained()
            raise TimeoutError(f"the worker is behind; see {self.worker.log}")
        return None

    def delete_old_input(self):
        rig = self.rig
        self._ends.append(rig.ends())
        if len(self._ends) > 24 // STEP_HOURS:
            ends = enumerate(self._ends.pop(0))
            places = [TopicPartition(rig.kafka.topic, *place) for place in ends]
            for deletion in rig.admin.delete_records(places).values():
                deletion.result()

    def measure(self):
        rig, retrain = self.rig, self.retrain
        pointers = [read_pointer(it.metadata, rig.kafka.partitions) for it in rig.committed()]
        checkpoints = Checkpoints(rig.kafka, rig.name)
        return {
            "worker, MiB": round(resident_mib(self.worker)),
            "checkpoints, kB": round(sum(len(checkpoints.read(it)) for it in pointers) / 1000),
            "retrain, MiB": round(resident_mib(retrain)),
            "sample, MB": round(retrain.total("retrain_sample_bytes") / 1e6, 1),
        }


def report(run):
    month, pages = run.month, run.pages()
    delays, false = month.delays(pages), month.false_pages(pages)
    found = [delay for delay in delays if delay is not None]
    trainings = Counter(re.findall(r"first model|replaces|rejected:|failed,", run.retrain.said))
    figures = {
        "records and heartbeats": f"{run.sent:,}",
        "faults that paged while they lasted": f"{len(found)} of {len(delays)}",
        "median delay": format_duration(np.median(found)) if found else "none",
        "false pages": f"{len(false)}, or {len(false) / month.cell_weeks:.2f} per cell-week",
        "of those, from the new cell": sum(it["cell"] == month.new_cell for it in false),
        "of those, in the maintenance": sum(
            it["cell"] == month.maintenance.cell and month.maintenance.has(it["ts"]) for it in false
        ),
        "the upgrade": "paged, and was accepted" if run.accepted else "did not page",
        "models that went live": trainings["first model"] + trainings["replaces"],
        "candidates rejected": trainings["rejected:"],
        "trainings that failed": trainings["failed,"],
        "worker kills": len(run.rig.workers) - 1,
        "fresh starts": sum(worker.said.count("Fresh start") for worker in run.rig.workers),
        "messages deleted before retrain read them": int(
            run.retrain.total("retrain_lost_messages")
        ),
    }
    lines = ["| figure | result |", "| --- | --- |"]
    lines += [f"| {name} | {value} |" for name, value in figures.items()]
    lines += [
        "",
        f"| day | {' | '.join(map(str, run.sizes))} |",
        "| --- " * (len(run.sizes) + 1) + "|",
    ]
    for name in run.sizes[DAYS]:
        lines.append(f"| {name} | {' | '.join(str(it[name]) for it in run.sizes.values())} |")
    lines.append("")
    for fault, delay in zip(month.faults, delays, strict=True):
        if delay is None:
            when = (fault.start_ts - month.start) / DAY_MS
            lines.append(f"missed: day {when:.2f}, {fault.cell}, {fault.kind} of {fault.strength}")
    for page in false:
        when = (page["ts"] - month.start) / DAY_MS
        lines.append(f"false: day {when:.2f}, {page['cell']}, {page['kpis'][0]}")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="another network, with other faults")
    parser.add_argument("--every", default="4d", help="of `ranwatch retrain`, in simulated time")
    parser.add_argument("--keep", type=Path, help="a new folder for the logs and the models")
    options = parser.parse_args()
    month, began = Month(options.seed), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="ranwatch-month-") as scratch:
        folder = options.keep or Path(scratch, "run")
        folder.mkdir()
        with Kafka(Path(scratch, "kafka")) as kafka, Rig(kafka.address, folder) as rig:
            run = MonthRun(rig, month, options.every)
            for parts, now in month.steps(STEP_HOURS):
                run.step(parts, now)
            print(report(run))
    print(f"It took {time.monotonic() - began:.0f} s.", file=sys.stderr)


if __name__ == "__main__":
    main()
