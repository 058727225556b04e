"""Every group of settings. Flags, RANWATCH_* variables and the reference page follow from these."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Option


@dataclass(frozen=True, kw_only=True)
class KafkaSettings:
    """Kafka"""

    broker: Annotated[str, Option(help="HOST:PORT, or several with commas.")] = "127.0.0.1:9092"
    topic: Annotated[str, Option(help="The topic of KPI records.")] = "ranwatch.kpis"
    output_prefix: Annotated[
        str, Option(help="Output goes to PREFIX.scores, .incidents, .dead-letter and .checkpoints.")
    ] = "ranwatch"
    partitions: Annotated[int, Option(min=1, help="For topics that ranwatch creates.")] = 6
    tls: Annotated[
        bool, Option(help="Encrypt, and verify the broker. Any --tls-… setting implies it.")
    ] = False
    tls_ca: Annotated[
        Path | None, Option(help="PEM file of the authority to trust, in place of the system's.")
    ] = None
    tls_cert: Annotated[Path | None, Option(help="PEM certificate, for mutual TLS.")] = None
    tls_key: Annotated[Path | None, Option(help="PEM private key of --tls-cert.")] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],
        Option(case_sensitive=False, help="How --sasl-user logs in."),
    ] = "SCRAM-SHA-512"
    sasl_user: Annotated[
        str | None,
        Option(help="Log in with SASL. The password is RANWATCH_SASL_PASSWORD, or in a file."),
    ] = None
    sasl_password_file: Annotated[Path | None, Option(help="A file with the password.")] = None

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


@dataclass(frozen=True, kw_only=True)
class CaptureSettings:
    """Reading captures"""

    time: Annotated[str | None, Option(help="The column of timestamps.")] = None
    cell: Annotated[str | None, Option(help="The column that names the cell.")] = None
    ue: Annotated[str | None, Option(help="The column that names the UE.")] = None
    kpis: Annotated[str | None, Option(help="The KPI columns, as A,B,C.")] = None
    period: Annotated[
        str | None, Option(help="The time between a series' rows, e.g. 250ms, in place of --time.")
    ] = None
