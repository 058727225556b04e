"""`make chaos`"""

import shutil
import sys
import tempfile
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from tests.chaos import cluster, faults

parser = ArgumentParser(prog="python -m tests.chaos")
parser.add_argument("--faults", type=int, default=100, help="on one broker")
parser.add_argument("--disorder-faults", type=int, default=30, help="on keyless, late, split input")
parser.add_argument("--cluster-faults", type=int, default=12, help="on three brokers")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="ranwatch-chaos-"))
tell = partial(print, file=sys.stderr, flush=True)
tell(f"Logs are in {folder}, which is kept if the run fails.")


def show(title, outcome):
    """Exits if anything is lost or wrong."""
    for kind, found in zip(("results", "incident events", "cell summaries"), outcome, strict=True):
        print(
            f"{title}, {found.expected:,} {kind}: {len(found.lost):,} lost, "
            f"{len(found.wrong):,} wrong, {found.repeated:,} repeated"
        )
        for example in found.lost[:3] + found.wrong[:3]:
            print(example)
    if any(found.lost or found.wrong or not found.expected for found in outcome):
        sys.exit(1)


if options.faults:
    names = faults.plan(options.faults, options.seed)
    show(f"{len(names)} faults", faults.run(folder / "one", names, options.seed, tell))
if options.disorder_faults:
    names = faults.plan(options.disorder_faults, options.seed)
    outcome = faults.run(folder / "disorder", names, options.seed, tell, in_disorder=True)
    show(f"{len(names)} faults on keyless, late and split input", outcome)
if options.cluster_faults:
    names = cluster.plan(options.cluster_faults, options.seed)
    outcome, stalls = cluster.run(folder / "three", names, options.seed, tell)
    for name, seconds in sorted(stalls.items()):
        print(f"{name}: scoring stalled for {', '.join(f'{it:.1f}' for it in seconds)} s")
    show(f"{len(names)} cluster faults", outcome)
shutil.rmtree(folder)
