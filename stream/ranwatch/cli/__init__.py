"""The command line. A command imports its work when it runs, so that `--help` is quick."""

import gc
import io
import logging
import os
import re
import sys
from importlib import import_module
from typing import Annotated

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
    "compare",
    "run",
    "retrain",
    "rollback",
    "replay",
    "bridge",
    "record",
    "console",
    "incidents",
    "acknowledge",
    "accept",
    "maintenance",
    "actions",
    "undo",
    "fetch",
]


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("ranwatch", version("ranwatch"))
        raise typer.Exit


def _before_any_command(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    # Kubernetes sets NAME_PORT=tcp://ADDRESS:PORT for each Service. That is no setting of ours.
    for name, value in list(os.environ.items()):
        if re.fullmatch(r"RANWATCH(_\w+)?_PORT", name) and re.match("(tcp|udp|sctp)://", value):
            del os.environ[name]


def build() -> typer.Typer:
    app = typer.Typer(
        help="Live anomaly detection for 5G and O-RAN KPIs.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_before_any_command)
    for name in COMMANDS:
        app.command(name)(with_settings(getattr(import_module(f"ranwatch.cli.{name}"), name)))
    return app


def main() -> None:
    # No command uses numpy's pool of threads, yet each of them would spin as it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # a batch's objects are freed by reference counting
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the letters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("ranwatch").setLevel(logging.INFO)
    try:
        build()(prog_name="ranwatch")
    except (RanwatchError, OSError) as error:
        sys.exit("\n".join(map(printable, f"ranwatch: {error}".split("\n"))))
