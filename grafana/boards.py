"""The three dashboards."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import VariableOption, VariableRefresh, VariableSort

from grafana.panels import (
    NEUTRAL,
    SOURCE,
    Panel,
    Steps,
    against_range,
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
    quantiles,
    rate,
    scoped,
    silence,
    silence_in_limits,
)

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
        _workers_ready(),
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
            line=0.1,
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


def cell() -> dashboard.Dashboard:
    here = "{THIS_CELL}"

    def against_line(signal: str, about: str) -> Panel:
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
            against_line(
                "score", "How much worse than expected. On or over the threshold is an anomaly."
            ),
            against_line(
                "energy", "How unlikely the windows are under the regimes seen in training."
            ),
            against_line("reconstruction_error", "How badly the model reproduces the windows."),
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


def pipeline() -> dashboard.Dashboard:
    commits = gained("ranwatch_commits_total", "2m", 120)
    return board(
        "pipeline",
        "Pipeline health",
        _workers_ready(),
        number("Workers down", "Workers that do not answer.", "none", "sum(1 - up)", red_from(1)),
        number("Lag", "Messages not yet read.", "short", "sum(ranwatch_lag_messages)", WAITING),
        number(
            "Dead letters",
            "Messages refused in this time range.",
            "short",
            f"round(sum({gained('ranwatch_dead_letters_total', '$__range', '$__range_s')}))",
            SOME,
        ),
        number(
            "Model",
            "The bundles in use. There are two only during a change.",
            "none",
            "count by (model) (ranwatch_worker_info)",
            shown="{{model}}",
        ),
        number(
            "Refusing a new model",
            "Workers that keep their old bundle. Their logs say why.",
            "none",
            "sum(ranwatch_model_refused)",
            SOME,
        ),
        graph(
            "Throughput",
            "Records scored in a second, by worker.",
            "cps",
            {"{{instance}}": rate("ranwatch_records_total", "instance")},
        ),
        graph(
            "Lag",
            "Messages waiting in each partition. If it keeps rising, add workers.",
            "short",
            {"partition {{partition}}": "max by (partition) (ranwatch_lag_messages)"},
            line=1000,
        ),
        graph(
            "Latency",
            "From the sending of a batch's oldest message to the sending of its results.",
            "s",
            quantiles("ranwatch_latency_seconds"),
        ),
        graph(
            "Batch size",
            "Messages in a fetch. Batches grow as a worker gets busier.",
            "short",
            quantiles("ranwatch_batch_messages"),
        ),
        graph(
            "Dead letters by cause",
            "Messages refused in the two minutes before. The dead-letter topic has each one.",
            "short",
            {"{{cause}}": f"sum by (cause) ({gained('ranwatch_dead_letters_total', '2m', 120)})"},
        ),
        graph(
            "Values filled in",
            "Missing values in a second, for the ten KPIs that lack the most.",
            "cps",
            {"{{kpi}}": f"topk(10, {rate('ranwatch_filled_values_total', 'kpi')})"},
        ),
        graph(
            "Drift",
            "The share of recent values outside their training range, as a mean over cells.",
            "percentunit",
            {"{{kpi}}": "topk(10, avg by (kpi) (ranwatch_drift_ratio))"},
            line=0.2,
        ),
        graph(
            "Commits and fresh starts",
            "In the two minutes before. A fresh start means that windows had to fill again.",
            "short",
            {
                "commits {{result}}": f"sum by (result) ({commits})",
                "fresh starts": f"sum({gained('ranwatch_fresh_starts_total', '2m', 120)})",
            },
        ),
        graph(
            "CPU",
            "A worker uses little more than one core. Near one core, add workers.",
            "percentunit",
            {"{{instance}}": rate("process_cpu_seconds_total", "instance")},
            line=0.8,
        ),
        graph(
            "Memory",
            "It follows the number of live UEs, and should otherwise be flat.",
            "bytes",
            {"{{instance}}": "process_resident_memory_bytes"},
        ),
    )


def _workers_ready() -> Panel:
    return number(
        "Workers ready",
        "Workers that are reading from Kafka. With none, nothing here is current.",
        "none",
        "sum(ranwatch_ready) or vector(0)",
        {None: "red", 1: "green"},
    )
