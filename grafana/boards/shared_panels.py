"""Colours, panels and links that several dashboards share."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import (
    DynamicConfigValue,
)

from grafana.panels import (
    NEUTRAL,
    Panel,
    Steps,
    graph,
    listing,
    number,
)
from grafana.queries import (
    latest_incident,
    rate,
)
from grafana.site import DEFAULT

SCORE: Steps = {None: "green", 1: "orange", 3: "red"}
SOME: Steps = {None: "green", 1: "orange"}
SHARE: Steps = {None: "green", 0.01: "orange", 0.1: "red"}
WAITING: Steps = {None: "green", 1000: "orange", 100_000: "red"}


def regimes(only: str = "") -> Panel:
    records = f"ranwatch_regime_records_total{only}"
    share = f"{rate(records, 'regime')} / scalar({rate(records)})"
    # During a change of model, two workers may describe a regime differently.
    names = "topk by (regime) (1, max by (regime, description) (ranwatch_regime_info))"
    return graph(
        "Regimes",
        "The share of records in each cluster that the model found in training.",
        "percentunit",
        {"{{regime}}: {{description}}": f"{share} * on (regime) group_left (description) {names}"},
        stacked=True,
    ).max(1)


def to_cell(name: str) -> dashboard.DashboardLink:
    url = f"/d/ranwatch-cell?var-cell=${{{name}:percentencode}}"
    return dashboard.DashboardLink("Open this cell").url(
        url + "&${datasource:queryparam}&${__url_time_range}"
    )


def workers_ready() -> Panel:
    return number(
        "Workers ready",
        "Workers that are reading from Kafka. With none, nothing here is current.",
        "none",
        "sum(ranwatch_ready) or vector(0)",
        {None: "red", 1: "green"},
    )


def to_console(name: str) -> dashboard.DashboardLink:
    url = f"{DEFAULT.console_url}/cells/${{{name}:percentencode}}"
    return dashboard.DashboardLink("Open this cell in the console").url(url).target_blank(True)


def latest_incidents(only: str = "") -> Panel:
    seen, ues = latest_incident(only)
    return (
        listing(
            "Probable causes",
            "Each cell's incident or outage, until ten minutes after its end. "
            "Click a cell's name for its incidents in the console.",
            {
                "Last open": (f"1000 * {seen}", "dateTimeFromNow", NEUTRAL),
                "UEs": (ues, "none", NEUTRAL),
            },
            links={"cell": to_console("__value.raw")},
        )
        .override_by_name("summary", [DynamicConfigValue(id_val="custom.minWidth", value=700)])
        .no_value("No cell has had an incident in the last ten minutes")
        .span(24)
    )
