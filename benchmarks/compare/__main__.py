"""Measures the worker beside its peers on Apache Kafka, and prints Markdown. Linux only."""

import logging
import os
import platform
import re
import signal
import subprocess
import tempfile
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, Namespace
from importlib.metadata import version
from pathlib import Path

from benchmarks.compare.contenders import CONTENDERS, PEERS_PYTHON, RELAYS
from benchmarks.compare.page import PAGE, with_section
from benchmarks.compare.rig import PARTITIONS, Broker, Rig
from benchmarks.compare.sections import Sections
from benchmarks.compare.workloads import UES_PER_CELL, model
from benchmarks.peers.job import CHECKPOINT_SECONDS
from ranwatch.bundle.store import read_manifest
from ranwatch.simulator import KPIS
from tests.servers.kafka import jars

log = logging.getLogger("benchmarks")


def read_options() -> Namespace:
    parser = ArgumentParser(
        "python -m benchmarks.compare",
        description=__doc__,
        formatter_class=ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--write", action="store_true", help="also put the tables into docs/speed.md")
    add("--sections", nargs="+", choices=Sections.NAMES, default=Sections.USUAL, help="to run")
    others = [*CONTENDERS, *RELAYS, "released"]
    add("--contenders", nargs="+", choices=others, help="beside ranwatch, in place of the usual")
    add("--repeats", type=int, default=3, help="of each measurement of throughput")
    add("--seconds", type=float, default=CHECKPOINT_SECONDS, help="whole checkpoint intervals")
    add("--ues", type=int, default=200, help="for throughput and stages")
    add("--loads", nargs="+", type=int, default=[200, 2000], help="UEs, for latency")
    add("--path-ues", type=int, default=1000, help="for the whole path")
    add("--sizes", nargs="*", type=int, default=[40_000], help="UEs, for sizes")
    add("--kpis", nargs="*", type=int, default=[], help="more than 13, for sizes")
    return parser.parse_args()


def setting(rig: Rig, options: Namespace) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    [kafka] = jars().glob("kafka-clients-*.jar")
    ours = ("ranwatch", "faust-streaming", "confluent-kafka", "onnxruntime", "numpy", "msgspec")
    ask = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    theirs = subprocess.check_output([PEERS_PYTHON, "-c", ask, "bytewax", "quixstreams"], text=True)
    return (
        f"{processor[1] if processor else platform.machine()}, {len(os.sched_getaffinity(0))} "
        f"cores and {memory / 2**30:.0f} GiB, shared with the broker and the harness. "
        f"Python {platform.python_version()}, Apache Kafka {kafka.stem.rpartition('-')[2]}, "
        f"{', '.join(f'{name} {version(name)}' for name in ours)}, "
        f"Bytewax {theirs.split()[0]}, Quix Streams {theirs.split()[1]}. "
        f"Model {read_manifest(model(rig, len(KPIS))).id}, {UES_PER_CELL} UEs a cell, "
        f"{PARTITIONS} partitions. A figure with a range is the median (lowest–highest) of "
        f"{options.repeats} runs of {options.seconds:g} s.\n"
    )


def main() -> None:
    options = read_options()
    if not PEERS_PYTHON.exists():
        raise SystemExit("The peers are not installed. Run `make bench`.")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that all it started is stopped
    with (
        tempfile.TemporaryDirectory(prefix="ranwatch-bench-") as folder,
        Broker(Path(folder, "kafka")) as broker,
    ):
        rig = Rig(broker.address, Path(folder))

        def show(name: str, text: str) -> None:
            print(f"## {name}\n\n{text}", flush=True)
            if options.write:
                PAGE.write_text(with_section(PAGE.read_text(), name, text))

        show("machine", setting(rig, options))
        sections = Sections(rig, broker, options)
        for name in options.sections:
            log.info("Section: %s", name)
            show(name, getattr(sections, name)())
        log.info("Done.")


if __name__ == "__main__":
    main()
