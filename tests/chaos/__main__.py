"""`make chaos`"""

import shutil
import sys
import tempfile
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from tests.chaos.faults import plan, run

parser = ArgumentParser(prog="python -m tests.chaos")
parser.add_argument("--faults", type=int, default=100)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="ranwatch-chaos-"))
tell = partial(print, file=sys.stderr, flush=True)
tell(f"Logs are in {folder}, which is kept if the run fails.")
outcome = run(folder, plan(options.faults, options.seed), options.seed, tell)
for kind, found in zip(("results", "incident events"), outcome, strict=True):
    print(
        f"{options.faults} faults, {found.expected:,} {kind}: {len(found.lost):,} lost, "
        f"{len(found.wrong):,} wrong, {found.repeated:,} repeated"
    )
    for example in found.lost[:3] + found.wrong[:3]:
        print(example)
if any(found.lost or found.wrong or not found.expected for found in outcome):
    sys.exit(1)
shutil.rmtree(folder)
