"""Detection on a folder of tasks, with default settings, beside two forests.

Each task is a folder with train.parquet and test.parquet. Both have `ts`, `cell`, `ue` (unless the
series are cells) and the KPIs. The test also has `label`, which no detector sees.

python -m benchmarks.tasks FOLDER [--only A,B]
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

from benchmarks.quality import measures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", metavar="A,B", help="the tasks to run; by default, all")
    options = parser.parse_args()
    known = sorted(path.parent.name for path in options.folder.glob("*/train.parquet"))
    names = known if options.only is None else options.only.split(",")
    if not names or not set(names) <= set(known):
        parser.error(f"the tasks in {options.folder} are: {', '.join(known) or 'none'}")
    measured = {}
    for name in names:
        print(f"Measuring {name}", file=sys.stderr)
        parts = (options.folder / name / f"{part}.parquet" for part in ("train", "test"))
        measured[name] = measures.measure(*map(pd.read_parquet, parts))
    print(
        "\n\n".join(table.markdown() for table in measures.tables(measured).values() if table.rows)
    )
    print("\nThe error is 1 − AUROC. In brackets: its ratio to Isolation Forest's.")


if __name__ == "__main__":
    main()
