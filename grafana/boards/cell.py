"""The dashboard of one cell."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import (
    DashboardLinkType,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from grafana.boards.shared_panels import (
    SCORE,
    SHARE,
    SOME,
    latest_incidents,
    regimes,
    to_console,
)
from grafana.panels import (
    NEUTRAL,
    SOURCE,
    Panel,
    against_range,
    board,
    graph,
    listing,
    number,
    red_from,
)
from grafana.queries import (
    anomalous,
    quantiles,
    rate,
    scoped,
    silence,
)


def cell() -> dashboard.Dashboard:
    here = "{THIS_CELL}"

    def against_threshold(signal: str, about: str) -> Panel:
        queries = quantiles(f"ranwatch_{signal}", here)
        queries["threshold"] = f'max(ranwatch_line{{signal="{signal}"}})'
        return graph(signal.replace("_", " ").capitalize(), about, "none", queries).span(8)

    def last(query: str) -> str:
        return f"last_over_time((max by (kpi) ({query}))[$__range:])"

    records = rate(f"ranwatch_records_total{here}")
    sides = ("value", "expected", "expected_low", "expected_high")
    observed, expected = (f"ranwatch_blamed_kpi_{side}{here}" for side in ("observed", "expected"))
    return (
        board(
            "cell",
            "One cell",
            number(
                "Cell incident",
                "1 while the cell is doing worse than its baselines expect.",
                "none",
                'sum(ranwatch_open_incidents{scope="cell", THIS_CELL})',
                red_from(1),
            ),
            number(
                "UEs in an incident",
                "UEs with a run of anomalies that has not yet ended.",
                "none",
                'sum(ranwatch_open_incidents{scope="ue", THIS_CELL})',
                SOME,
            ),
            number(
                "Active UEs", "UEs that reported lately.", "none", f"sum(ranwatch_active_ues{here})"
            ),
            number(
                "Anomalous",
                "The share of records on or over the threshold.",
                "percentunit",
                anomalous(here),
                SHARE,
            ),
            number(
                "Records",
                "Records scored in a second.",
                "cps",
                rate(f"ranwatch_records_total{here}"),
            ),
            number("Last heard", "Time since a record or heartbeat.", "s", silence(here)),
            latest_incidents(here).height(4),
            listing(
                "KPIs to blame",
                "As each was when an incident last blamed it, in the feed's own units. The top "
                "rows are the latest incident's. NaN means that the KPI was not reported.",
                {
                    "Last shown": (
                        f"1000 * {last(f'timestamp({expected})')}",
                        "dateTimeFromNow",
                        NEUTRAL,
                    ),
                    "Observed": (last(observed), "none", NEUTRAL),
                    "Expected": (last(expected), "none", NEUTRAL),
                },
            ).no_value("No incident in this time range"),
            listing(
                "Worst UEs",
                "Their latest scores; 1 or more is an anomaly. The worker needs --worst-ues.",
                {"Score": (f"max by (ue) (ranwatch_ue_score{here})", "none", SCORE)},
            ),
            graph(
                "Incidents and UEs",
                "When the trouble began, and how many UEs it reached.",
                "none",
                {
                    "{{scope}} incidents": f"sum by (scope) (ranwatch_open_incidents{here})",
                    "active UEs": f"sum(ranwatch_active_ues{here})",
                },
            ),
            regimes(here),
            graph(
                "Unusual records",
                "The share of records that the models find unlike training. This pages nobody.",
                "percentunit",
                {"unusual": f"{rate(f'ranwatch_unusual_records_total{here}')} / ({records} > 0)"},
            ),
            graph(
                "Learning",
                "1 while the cell learns its baselines. Only sudden or extreme faults then count.",
                "none",
                {"learning": f"max(ranwatch_cell_learning{here})"},
            )
            .min(0)
            .max(1),
            against_threshold(
                "score", "How much worse than expected. On or over the threshold is an anomaly."
            ),
            against_threshold(
                "energy", "How unlikely the windows are under the regimes seen in training."
            ),
            against_threshold(
                "reconstruction_error", "How badly the model reproduces the windows."
            ),
            against_range(
                "$kpi",
                "The cell's total of a load, or its typical value, against the expected range.",
                *(f"max(ranwatch_kpi_{side}{{THIS_CELL, THIS_KPI}})" for side in sides),
            )
            .span(24)
            .repeat("kpi")
            .repeat_direction("h")
            .max_per_row(3),
        )
        .link(to_console("cell").type(DashboardLinkType.LINK))
        .with_variable(
            dashboard.QueryVariable("cell")
            .label("Cell")
            .datasource(SOURCE)
            .query(scoped("label_values(ranwatch_records_total, cell)"))
            .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
            .sort(VariableSort.ALPHABETICAL_ASC)
        )
        .with_variable(
            dashboard.QueryVariable("kpi")
            .label("KPIs")
            .datasource(SOURCE)
            .query(scoped("label_values(ranwatch_filled_values_total, kpi)"))
            .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
            .sort(VariableSort.ALPHABETICAL_ASC)
            .multi(True)
            .include_all(True)
            .current(VariableOption(text="All", value="$__all"))
        )
    )
