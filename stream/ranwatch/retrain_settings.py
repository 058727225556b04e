"""The settings of `ranwatch retrain`."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from ranwatch import limits
from ranwatch.settings import CaptureSettings
from ranwatch.training_settings import KpiKinds


@dataclass(frozen=True, kw_only=True)
class RetrainSettings:
    """Retraining"""

    once: Annotated[bool, Option(help="Read what the topic holds, train once, and exit.")] = False
    every: Annotated[
        str | None, Option(help="Keep running, and train this often. The default is 24h.")
    ] = None
    sample_age: Annotated[
        str, Option(help="The sample keeps records for this long, or 250 periods if longer.")
    ] = "28d"
    sample_mb: Annotated[
        float, Option(min=0.01, help="The sample's size limit. A larger feed is thinned out.")
    ] = 128
    metrics_port: Annotated[
        int,
        Option(
            min=0, max=65535, help="The port for /metrics and /healthz. It is not used with --once."
        ),
    ] = 9465
    metrics_host: Annotated[str, Option(help="The address to serve them on.")] = "127.0.0.1"


@dataclass(frozen=True, kw_only=True)
class FirstModelSettings:
    """The first model"""

    kpis: Annotated[str | None, Option(help="Its KPIs, as A,B,C. By default, the feed's.")] = None
    exclude: Annotated[str | None, Option(help="KPIs to leave out, as A,B.")] = None
    kpi_kind: KpiKinds = None
    window: Annotated[
        int | None,
        Option(
            min=2,
            max=limits.WINDOW,
            help="Records in a window. By default 28, or fewer if no series is that long.",
        ),
    ] = None
    timezone: Annotated[str | None, Option(help="The network's time zone, e.g. Europe/Berlin.")] = (
        None
    )
    time: Annotated[str | None, Option(help="In flat messages, the key of the time.")] = None
    cell: Annotated[str | None, Option(help="In flat messages, the key of the cell.")] = None
    ue: Annotated[str | None, Option(help="In flat messages, the key of the UE.")] = None

    def __post_init__(self) -> None:
        CaptureSettings(timezone=self.timezone)  # checks the name
