"""The dashboard of the workers."""

from grafana_foundation_sdk.builders import dashboard

from grafana.boards.shared_panels import (
    SOME,
    WAITING,
    workers_ready,
)
from grafana.panels import (
    board,
    graph,
    number,
    red_from,
)
from grafana.queries import (
    gained,
    quantiles,
    rate,
)


def pipeline() -> dashboard.Dashboard:
    commits = gained("ranwatch_commits_total", "2m", 120)
    return board(
        "pipeline",
        "Pipeline health",
        workers_ready(),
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
            threshold=1000,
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
            threshold=0.2,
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
            threshold=0.8,
        ),
        graph(
            "Memory",
            "It follows the number of live UEs, and should otherwise be flat.",
            "bytes",
            {"{{instance}}": "process_resident_memory_bytes"},
        ),
    )
