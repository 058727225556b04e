"""`ranwatch bridge`"""

from typing import Annotated

from typer import Argument, Option

from ranwatch import limits
from ranwatch.cli.options import Frames
from ranwatch.errors import RanwatchError
from ranwatch.settings import KafkaSettings


def bridge(
    kafka: KafkaSettings,
    source: Annotated[
        str,
        Argument(
            envvar="RANWATCH_SOURCE",
            help="udp://HOST:PORT to listen on, or the gNB's ws://HOST:PORT (25.10 and OCUDU).",
        ),
    ] = "udp://127.0.0.1:55555",
    site: Annotated[
        str | None, Option(help="Cells are named SITE/PCI. By default, the gNB's host.")
    ] = None,
    frames: Frames = False,
) -> None:
    """Send a live srsRAN gNB's metrics to Kafka, until Ctrl-C."""
    from ranwatch.stopping import stop_on_signals
    from ranwatch.tools.bridge.forwarding import forward

    if site and (len(site) > limits.ID_LENGTH // 2 or not site.isprintable()):
        raise RanwatchError(f"--site takes up to {limits.ID_LENGTH // 2} printable characters.")
    print(forward(source, site, kafka, stop_on_signals(), frames))
