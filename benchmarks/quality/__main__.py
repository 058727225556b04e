"""Measures detection, and writes docs/detection.md and docs/incidents.md with their pictures."""

import argparse
import logging
import time
from functools import partial
from pathlib import Path

from benchmarks.quality import experiments, tasks
from benchmarks.quality.pages import DOCS, write_pages
from ranwatch_training.pipeline import seeded

log = logging.getLogger("quality")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path, help="the folder that `ranwatch fetch all` filled")
    parts = ", ".join(experiments.PARTS)
    parser.add_argument("--only", metavar="A,B", help=f"write only these parts again: {parts}")
    parser.add_argument("--skip", metavar="A,B", help="leave out these detection tasks")
    options = parser.parse_args()
    only = options.only.split(",") if options.only else list(experiments.PARTS)
    skip = options.skip.split(",") if options.skip else []
    for given, known in ((only, experiments.PARTS), (skip, tasks.DETECTION)):
        if unknown := set(given) - set(known):
            parser.error(f"{', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    runs = experiments.PARTS | {"tasks": partial(experiments.public_tasks, skip=skip)}
    for part in only:
        start = time.process_time()
        with seeded(0):
            write_pages(DOCS, part, runs[part](options.captures))
        log.info("Wrote the part %s, after %.0f s of CPU time", part, time.process_time() - start)


if __name__ == "__main__":
    main()
