"""Writes docs/detection.md and its pictures: `python -m benchmarks.quality CAPTURES_DIR`."""

import argparse
import logging
from pathlib import Path

import jinja2

from benchmarks.quality.experiments import EXPERIMENTS, Findings
from ranwatch_training.pipeline import seeded

DOCS = Path(__file__).parents[2] / "docs"


def write_page(findings: Findings) -> None:
    for name in [name for name in findings if name.endswith(".png")]:
        (DOCS / "img" / name).write_bytes(findings[name])
    source = Path(__file__).with_name("detection.md.jinja").read_text("utf-8")
    template = jinja2.Template(
        source, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    (DOCS / "detection.md").write_text(template.render(findings), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path, help="the folder that `ranwatch fetch all` filled")
    root = parser.parse_args().captures
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("quality").setLevel(logging.INFO)
    found: Findings = {}
    for experiment in EXPERIMENTS:
        with seeded(0):
            found |= experiment(root)
    write_page(found)
