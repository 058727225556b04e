"""Every group of settings. Flags, RANWATCH_* variables and the reference page follow from these."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import available_timezones

from typer import Option

from ranwatch import limits
from ranwatch.errors import CaptureError, RanwatchError

CellTimeout = Annotated[
    float,
    Option(min=1, help="A cell is silent after this long with no record, or 3 periods if longer."),
]


@dataclass(frozen=True, kw_only=True)
class KafkaSettings:
    """Kafka"""

    broker: Annotated[str, Option(help="HOST:PORT, or several with commas.")] = "127.0.0.1:9092"
    topic: Annotated[str, Option(help="The topic of KPI records.")] = "ranwatch.kpis"
    output_prefix: Annotated[
        str, Option(help="Output goes to PREFIX.scores, PREFIX.incidents and so on.")
    ] = "ranwatch"
    partitions: Annotated[
        int, Option(min=1, help="The partitions of each topic that ranwatch creates.")
    ] = 6
    replicas: Annotated[
        int | None,
        Option(
            min=1,
            help="The replicas of each topic that ranwatch creates. "
            "By default 3, or one on each broker.",
        ),
    ] = None
    tls: Annotated[
        bool, Option(help="Encrypt, and verify the broker. Any --tls-… setting implies it.")
    ] = False
    tls_ca: Annotated[
        Path | None, Option(help="PEM file of the authority to trust, in place of the system's.")
    ] = None
    tls_cert: Annotated[Path | None, Option(help="PEM certificate, for mutual TLS.")] = None
    tls_key: Annotated[Path | None, Option(help="PEM private key of --tls-cert.")] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"],
        Option(case_sensitive=False, help="How to log in. OAUTHBEARER needs --kafka-config."),
    ] = "SCRAM-SHA-512"
    sasl_user: Annotated[
        str | None,
        Option(help="Log in with SASL. The password is RANWATCH_SASL_PASSWORD, or in a file."),
    ] = None
    sasl_password_file: Annotated[Path | None, Option(help="A file with the password.")] = None
    allow_cleartext_password: Annotated[
        bool, Option(help="Allow PLAIN or OAUTHBEARER without TLS: the secret is then unencrypted.")
    ] = False
    kafka_config: Annotated[
        Path | None,
        Option(help="A file of further librdkafka properties, NAME=VALUE on each line."),
    ] = None
    kafka_property: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE", help="One librdkafka property that is not a secret. May repeat."
        ),
    ] = None

    @property
    def scores_topic(self) -> str:
        return f"{self.output_prefix}.scores"

    @property
    def incidents_topic(self) -> str:
        return f"{self.output_prefix}.incidents"

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.output_prefix}.dead-letter"

    @property
    def checkpoints_topic(self) -> str:
        return f"{self.output_prefix}.checkpoints"

    @property
    def cells_topic(self) -> str:
        return f"{self.output_prefix}.cells"

    @property
    def baselines_topic(self) -> str:
        return f"{self.output_prefix}.baselines"

    @property
    def control_topic(self) -> str:
        return f"{self.output_prefix}.control"

    @property
    def routes_topic(self) -> str:
        return f"{self.output_prefix}.routes"

    @property
    def forwarded_topic(self) -> str:
        return f"{self.output_prefix}.forwarded"

    @property
    def optional_topics(self) -> tuple[str, ...]:
        """A worker that cannot use these goes on without them."""
        routing = self.routes_topic, self.forwarded_topic
        return self.cells_topic, self.baselines_topic, self.control_topic, *routing

    @property
    def output_topics(self) -> tuple[str, ...]:
        results = self.scores_topic, self.incidents_topic, self.dead_letter_topic
        return *results, self.checkpoints_topic, *self.optional_topics


@dataclass(frozen=True, kw_only=True)
class CaptureSettings:
    """Reading captures"""

    time: Annotated[str | None, Option(help="The column of timestamps.")] = None
    cell: Annotated[str | None, Option(help="The cell's column, several as A,B, or none.")] = None
    ue: Annotated[str | None, Option(help="The UE's column, several as A,B, or none.")] = None
    kpis: Annotated[str | None, Option(help="The KPI columns, as A,B,C.")] = None
    exclude: Annotated[str | None, Option(help="Columns that are not KPIs, as A,B.")] = None
    period: Annotated[
        str | None, Option(help="The time between a series' rows, e.g. 250ms, in place of --time.")
    ] = None
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns"] | None,
        Option(help="The unit of a time that counts from the start of a run."),
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, Option(help="How to read a date such as 03/04/2026.")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option(help="The decimal mark, which decides how a number such as 1,250 is read."),
    ] = None
    timezone: Annotated[
        str | None,
        Option(help="The network's time zone, e.g. Europe/Berlin, for dates that state none."),
    ] = None
    separate_files: Annotated[
        bool,
        Option(help="Each file is a separate run or site: its name is added to each cell's name."),
    ] = False
    allow_misfit: Annotated[
        bool, Option(help="Continue when the capture's KPIs, units or period are not the model's.")
    ] = False

    def __post_init__(self) -> None:
        if self.timezone is not None and self.timezone not in available_timezones() - {"localtime"}:
            raise CaptureError(
                f'--timezone "{self.timezone}" is not an IANA time zone. '
                "Give a name such as Europe/Berlin, America/New_York or UTC."
            )


@dataclass(frozen=True, kw_only=True)
class LineSettings:
    """Sensitivity"""

    line: Annotated[
        float,
        Option(
            min=0.001,
            help="The threshold. Scores are divided by it, so a value above 1 gives fewer "
            "anomalies.",
        ),
    ] = 1.0
    cell_line: Annotated[
        list[str] | None,
        Option(
            metavar="CELL=LINE", help="The threshold of one cell, in place of --line. May repeat."
        ),
    ] = None

    def by_cell(self) -> dict[str, float]:
        lines = {}
        for setting in self.cell_line or []:
            match = re.fullmatch(r"(.+)=(\d*\.?\d+)", setting)
            if not match or float(match[2]) < 0.001:
                raise RanwatchError(
                    f"--cell-line {setting}: give a cell and a number above zero, e.g. c1=1.5"
                )
            lines[match[1]] = float(match[2])
        return lines


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """The worker"""

    group: Annotated[
        str | None,
        Option(help="Workers of one group share the partitions. By default, --output-prefix."),
    ] = None
    publish: Annotated[
        Literal["all", "changes"],
        Option(help="'changes' publishes only anomalous results and changes of regime."),
    ] = "all"
    frames: Annotated[
        bool, Option(help="Publish results as binary frames, one for each cell and period.")
    ] = False
    metrics_port: Annotated[
        int,
        Option(
            min=0,
            max=65535,
            help="The port for /metrics, /healthz and /readyz. 0 takes any free port.",
        ),
    ] = 9464
    metrics_host: Annotated[str, Option(help="The address to serve them on.")] = "127.0.0.1"
    worst_ues: Annotated[
        int, Option(min=0, max=100, help="Export the ids and scores of each cell's worst N UEs.")
    ] = 0
    commit_seconds: Annotated[
        float,
        Option(
            min=0.1,
            help="The time between checkpoints. After a crash, at most this much is processed "
            "again.",
        ),
    ] = 5.0
    session_seconds: Annotated[
        float,
        Option(
            min=1,
            max=300,
            help="A worker loses its partitions if Kafka gets no heartbeat from it for this long.",
        ),
    ] = 18.0  # a cluster takes up to 15 s to replace a frozen coordinator
    cell_timeout_seconds: CellTimeout = 60.0


@dataclass(frozen=True, kw_only=True)
class ConsoleSettings:
    """The console"""

    host: Annotated[
        str,
        Option(
            envvar="RANWATCH_CONSOLE_HOST",
            help="The address to serve on. For any but a loopback address, set "
            "RANWATCH_CONSOLE_PASSWORD.",
        ),
    ] = "127.0.0.1"
    port: Annotated[
        int,
        Option(
            envvar="RANWATCH_CONSOLE_PORT",
            min=0,
            max=65535,
            help="The port to serve on. 0 takes any free port.",
        ),
    ] = 8480
    store: Annotated[
        Path | None,
        Option(
            envvar="RANWATCH_CONSOLE_STORE",
            help="The console's SQLite file. By default, one in ~/.local/state/ranwatch.",
        ),
    ] = None
    model: Annotated[
        Path | None,
        Option(envvar="RANWATCH_CONSOLE_MODEL", help="The workers' bundle, to describe regimes."),
    ] = None
    allowed_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name by which browsers reach the console. May repeat."),
    ] = None
    published_on_loopback: Annotated[
        bool,
        Option(
            help="Do not require a password. Use it only in a container whose port is published "
            "on the host's loopback address alone."
        ),
    ] = False


@dataclass(frozen=True)
class SimulationSettings:
    """Simulation"""

    seconds: Annotated[float, Option(min=0.02, max=1e8, help="How long the network runs.")] = 120
    cells: Annotated[int, Option(min=1, max=limits.CELLS, help="The number of cells.")] = 3
    ues: Annotated[int, Option(min=1, help="The most UEs in each cell at once.")] = 8
    seed: Annotated[int, Option(min=0, help="The same seed gives the same capture.")] = 0
    faults: Annotated[bool, Option(help="Inject labelled faults.")] = True
    fault_kinds: Annotated[
        str | None,
        Option(
            help="The kinds of fault as A,B,C, or all. By default: interference, coverage_hole, "
            "congestion, outage and stuck_counter. The others are power_loss, transport_delay "
            "and sleeping_cell."
        ),
    ] = None
    fault_every: Annotated[
        str | None,
        Option(help="The time between a cell's faults, e.g. 1d. By default, 40s or 100 periods."),
    ] = None
    period: Annotated[
        str, Option(help="The time between reports, from 10ms to 1d. From 100ms they are averages.")
    ] = "20ms"
    start: Annotated[
        str | None, Option(help="The local date or time of the first report, e.g. 2026-03-25.")
    ] = None
    timezone: Annotated[
        str, Option(help="The users' time zone, e.g. Europe/Berlin. Their days follow its clock.")
    ] = "UTC"
    unlike_cells: Annotated[bool, Option(help="Cells are macro, indoor and IoT in turn.")] = False
    daily: Annotated[bool, Option(help="The number of UEs and their traffic follow the hour.")] = (
        False
    )
    weekends: Annotated[bool, Option(help="Saturday and Sunday differ from working days.")] = False
    drift_db: Annotated[
        float, Option(min=0, max=20, help="Each cell's power moves by this many dB over days.")
    ] = 0
    new_cell_after: Annotated[
        str | None, Option(help="One more cell, with no faults, starts after this time, e.g. 3d.")
    ] = None
    speed_test_every: Annotated[
        str | None, Option(help="Each UE runs a speed test about this often, e.g. 6h.")
    ] = None
    crowd_every: Annotated[
        str | None, Option(help="A crowd visits each cell about this often, e.g. 3d.")
    ] = None
    traffic_shift_after: Annotated[
        str | None, Option(help="After this time, UEs use more video and downloads, e.g. 4d.")
    ] = None
