"""Who is measured, and the command that starts each."""

import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from ranwatch.kafka.fetch_size import TRIAL_SECONDS
from tests.commands import RANWATCH
from tests.servers.process import ROOT

# Quix Streams' pins are at odds with ours, so `make bench` gives the peers their own environment.
PEERS_PYTHON = ROOT / ".venv-bench" / "bin" / "python"
RELEASE = "723c421"  # the commit of the last release


@dataclass(frozen=True)
class Contender:
    name: str
    program: str
    command: tuple[str, ...]
    low_latency: tuple[str, ...] = ()  # the flags that trade its throughput for latency
    frames: bool = False  # it reads and writes frames, and not a JSON message for each record
    warm_up_seconds: int = 1  # of a steady feed, before it is measured
    checkout: Path = ROOT  # another one runs its own demo model

    @property
    def messages(self) -> str:
        return "frames" if self.frames else "JSON"

    @property
    def label(self) -> str:
        return f"{self.program}, on {self.messages}"


def _both(contender: Contender, *frame_flags: str) -> list[Contender]:
    command = (*contender.command, "--frames", *frame_flags)
    return [
        contender,
        replace(contender, name=f"{contender.name}-frames", command=command, frames=True),
    ]


def _peer(module: str, *flags: str, python: object = PEERS_PYTHON) -> tuple[str, ...]:
    return (str(python), "-m", f"benchmarks.peers.{module}", *flags)


_STATE = ("--state", "state")  # in the run's own working directory
_QUICK = ("--low-latency",)
LONGEST_WARM_UP = TRIAL_SECONDS + 1  # until then ranwatch uses small fetches
_RUN = (*RANWATCH, "run", "--metrics-port", "0")
_OURS = Contender("ranwatch", "ranwatch", _RUN, warm_up_seconds=LONGEST_WARM_UP)
# --batch counts messages: those of one partition, except in the hand-written Bytewax.
CONTENDERS = {
    contender.name: contender
    for contender in (
        *_both(_OURS),
        *_both(Contender("bytewax", "Bytewax", _peer("bytewax_flow", *_STATE)), "--batch", "256"),
        *_both(
            Contender(
                "bytewax-by-hand",
                "Bytewax with hand-written connectors",
                _peer("bytewax_flow", "--by-hand", *_STATE),
                _QUICK,
            ),
            *("--batch", "800"),
        ),
        *_both(
            Contender("quix", "Quix Streams", _peer("quix_app", "--batch", "256", *_STATE), _QUICK),
            *("--batch", "32"),
        ),
        *_both(
            Contender(
                "quix-by-hand",
                "Quix Streams with a hand-written sink",
                _peer("quix_app", "--by-hand", *_STATE),
                _QUICK,
            ),
            *("--batch", "256"),
        ),
        *_both(Contender("faust", "Plain Faust, with no recovery", _peer("faust_app", *_STATE))),
        *_both(
            Contender(
                "bare",
                "A librdkafka loop around ranwatch's engine, with no recovery",
                _peer("bare_loop", python=sys.executable),
            )
        ),
    )
}
RELAYS = {
    contender.name: contender
    for contender in _both(
        Contender(
            "relay",
            "A librdkafka loop that only copies messages",
            _peer("bare_loop", "--relay", python=sys.executable),
        )
    )
}


def released(folder: Path) -> Contender:
    """The worker of the last release, taken from git into `folder`."""
    folder.mkdir(exist_ok=True)
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "stream", "onnx_models"], cwd=ROOT
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # Faust finds the transport through the package's metadata, and takes the first on the path.
    metadata = folder / "stream/ranwatch-0.dist-info"
    metadata.mkdir(exist_ok=True)
    (metadata / "METADATA").write_text("Name: ranwatch\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(
        "[faust.transports]\nranwatch = ranwatch.kafka.transport:Transport\n"
    )
    return replace(_OURS, name="released", program="ranwatch's last release", checkout=folder)
