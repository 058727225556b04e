"""The dashboard of the whole network."""

from grafana_foundation_sdk.builders import dashboard

from grafana.boards.shared_panels import (
    SHARE,
    SOME,
    latest_incidents,
    regimes,
    to_cell,
    workers_ready,
)
from grafana.panels import (
    NEUTRAL,
    board,
    graph,
    listing,
    number,
    red_from,
)
from grafana.queries import (
    anomalous,
    gained,
    open_incidents,
    rate,
    silence,
    silence_in_limits,
)


def network() -> dashboard.Dashboard:
    by_cell = to_cell("__field.labels.cell")
    opened = 'ranwatch_incidents_total{scope="cell"}'
    return board(
        "network",
        "Network overview",
        number(
            "Cells in an incident",
            "Cells that are doing worse than their baselines expect.",
            "none",
            'sum(ranwatch_open_incidents{scope="cell"})',
            red_from(1),
        ),
        number(
            "UEs in an incident",
            "UEs with a run of anomalies that has not yet ended.",
            "none",
            'sum(ranwatch_open_incidents{scope="ue"})',
            SOME,
        ),
        number(
            "Silent cells",
            "Cells with no record or heartbeat for the cell timeout, or 3 periods if longer.",
            "none",
            f"sum({silence_in_limits()} > bool 1)",
            red_from(1),
        ),
        number("Active UEs", "UEs that reported lately.", "short", "sum(ranwatch_active_ues)"),
        number("Records", "Records scored in a second.", "cps", rate("ranwatch_records_total")),
        workers_ready(),
        latest_incidents().height(6),
        listing(
            "Cells",
            "Every cell, those in trouble first. Click a name for its own dashboard.",
            {
                "Cell incident": (open_incidents("cell"), "none", red_from(1)),
                "UEs in an incident": (open_incidents("ue"), "none", SOME),
                "Active UEs": ("sum by (cell) (ranwatch_active_ues)", "none", NEUTRAL),
                "Anomalous": (anomalous(by="cell"), "percentunit", SHARE),
                "Records": (rate("ranwatch_records_total", "cell"), "cps", NEUTRAL),
                "Last heard": (silence(), "s", NEUTRAL),
                "Outage": (open_incidents("outage"), "none", red_from(1)),
                "Learning": ("max by (cell) (ranwatch_cell_learning)", "none", NEUTRAL),
            },
            links={"cell": to_cell("__value.raw")},
        ).span(24),
        graph(
            "Anomalous records",
            "The share of a cell's records on or over the threshold, for the ten worst cells.",
            "percentunit",
            {"{{cell}}": f"topk(10, {anomalous(by='cell')})"},
            threshold=0.1,
            link=by_cell,
        ),
        graph(
            "UEs in an incident",
            "Open incidents of single UEs, for the ten worst cells.",
            "none",
            {"{{cell}}": f"topk(10, {open_incidents('ue')})"},
            link=by_cell,
        ),
        graph(
            "Cell incidents opened",
            "In the two minutes before, so that a short one shows too. For the ten worst cells.",
            "none",
            {"{{cell}}": f"topk(10, round(sum by (cell) ({gained(opened, '2m', 120)})))"},
            link=by_cell,
        ),
        regimes(),
    )
