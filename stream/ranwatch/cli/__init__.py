"""The command line. A command imports its work when it runs, so that `--help` is quick."""

import gc
import logging
import os
import sys
from importlib import import_module

import typer

from ranwatch.cli.options import with_settings
from ranwatch.errors import RanwatchError
from ranwatch.terminal import printable

# Each is a function of that name, in a module of that name.
COMMANDS = [
    "demo",
    "simulate",
    "inspect",
    "train",
    "score",
    "evaluate",
    "run",
    "replay",
    "bridge",
    "record",
    "incidents",
    "fetch",
]


def build() -> typer.Typer:
    app = typer.Typer(
        help="Live anomaly detection for 5G and O-RAN KPIs.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for name in COMMANDS:
        app.command(name)(with_settings(getattr(import_module(f"ranwatch.cli.{name}"), name)))
    return app


def main() -> None:
    # No command uses numpy's pool of threads, yet each of them would spin as it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # a batch's objects all go when it is done, with no search
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("ranwatch").setLevel(logging.INFO)
    try:
        build()(prog_name="ranwatch")
    except (RanwatchError, OSError) as error:
        sys.exit("\n".join(map(printable, f"ranwatch: {error}".split("\n"))))
