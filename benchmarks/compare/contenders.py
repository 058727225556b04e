"""Who is measured, and the command that starts each."""

import sys
from dataclasses import dataclass

from tests.commands import RANWATCH
from tests.servers.process import ROOT

# Quix Streams' pins are at odds with ours, so `make bench` gives the peers their own environment.
PEERS_PYTHON = ROOT / ".venv-bench" / "bin" / "python"


@dataclass(frozen=True)
class Contender:
    name: str
    label: str
    command: tuple[str, ...]
    low_latency: tuple[str, ...] = ()  # the flags that trade its throughput for latency


def _peer(module: str, *flags: str, python: object = PEERS_PYTHON) -> tuple[str, ...]:
    return (str(python), "-m", f"benchmarks.peers.{module}", *flags)


_STATE = ("--state", "state")  # in the run's own working directory
CONTENDERS = {
    contender.name: contender
    for contender in (
        Contender(
            "ranwatch",
            "ranwatch",
            (*RANWATCH, "run", "--metrics-port", "0"),
        ),
        Contender("bytewax", "Bytewax", _peer("bytewax_flow", *_STATE)),
        Contender(
            "bytewax-by-hand",
            "Bytewax, hand-written batch connectors",
            _peer("bytewax_flow", "--by-hand", *_STATE),
            low_latency=("--low-latency",),
        ),
        Contender(
            "bytewax-no-recovery",
            "Bytewax, hand-written batch connectors, no recovery",
            _peer("bytewax_flow", "--by-hand"),
        ),
        Contender(
            "quix",
            "Quix Streams",
            _peer("quix_app", "--batch", "256", *_STATE),
            low_latency=("--low-latency",),
        ),
        Contender(
            "quix-by-hand",
            "Quix Streams, state stored by a hand-written sink",
            _peer("quix_app", "--by-hand", *_STATE),
            low_latency=("--low-latency",),
        ),
        Contender(
            "quix-no-recovery",
            "Quix Streams, hand-written sink, no recovery",
            _peer("quix_app", "--by-hand"),
            low_latency=("--low-latency",),
        ),
        Contender(
            "faust",
            "Plain Faust, no recovery",
            _peer("faust_app", *_STATE),
        ),
        Contender(
            "bare",
            "Bare librdkafka loop around ranwatch's engine, no recovery",
            _peer("bare_loop", python=sys.executable),
        ),
    )
}
RELAY = Contender(
    "relay",
    "Bare librdkafka loop that only copies its input",
    _peer("bare_loop", "--relay", python=sys.executable),
)
