"""The alert rules. Each has a section of its own name in docs/runbook.md."""

from typing import Any

from grafana.queries import gained, scoped, silence_in_limits

GRAFANA = "http://127.0.0.1:3000"  # as those who are paged reach it

_CELL_BOARD = "ranwatch-cell?var-cell={{ $labels.cell | urlquery }}"
# %q quotes a name as PromQL does.
_BLAME = scoped(
    "{{ range query (printf `max by (kpi) (ranwatch_blamed_kpi_expected{cell=%q})` $labels.cell)"
    ' | sortByLabel "kpi" }}{{ .Labels.kpi }} '
    "{{ range query (printf `max(ranwatch_blamed_kpi_observed{cell=%q, kpi=%q})`"
    " $labels.cell .Labels.kpi) }}{{ .Value }}{{ end }}, expected {{ .Value }}. {{ end }}"
)
# When the first cell of a dead feed passes its limit of 3 periods, the others have missed 2.
_ALL_ARE_LATE = f"min({silence_in_limits()}) > 0.6"
_INPUT_DELETED = 'ranwatch_fresh_starts_total{cause="input_deleted"}'
_THROUGH_RESTARTS = {"keep_firing_for": "2m"}  # a cell's gauges are missing while it changes owner


def _rule(
    name: str, severity: str | None, query: str, lasting: str, summary: str, board: str, **more: str
) -> dict[str, Any]:
    """With no `severity`, the query gives that label."""
    return {
        "alert": f"Ranwatch{name}",
        "expr": scoped(query),
        "for": lasting,
        **({"labels": {"severity": severity}} if severity else {}),
        "annotations": {
            "summary": summary,
            **more,
            "dashboard": f"{GRAFANA}/d/{board}",
            "runbook": f"docs/runbook.md#ranwatch{name.lower()}",
        },
    }


RULES = [
    _rule(
        "CellIncident",
        None,
        # The timestamp shows one that opened and closed between two scrapes. It is looked at for
        # longer than a scrape interval and an evaluation interval of a minute each.
        "max by (cell, severity) (ranwatch_open_cell_incidents) or on (cell) time() - "
        "max by (cell, severity) (topk by (cell) (1, ranwatch_cell_incident_timestamp_seconds)) "
        "< 150",
        "0s",
        "Cell {{ $labels.cell }} has an incident.",
        _CELL_BOARD,
        description=_BLAME,
    ),
    _rule(
        "CellSilent",
        "critical",
        "min by (cell) (ranwatch_silent_seconds) and on (cell) "
        f'ranwatch_open_incidents{{scope="outage"}} > 0 and on (cell) {silence_in_limits()} > 1 '
        f"unless on () {_ALL_ARE_LATE}",
        "1m",
        "Cell {{ $labels.cell }} has sent nothing for {{ $value | humanizeDuration }}.",
        _CELL_BOARD,
    )
    | _THROUGH_RESTARTS,
    _rule(
        "FeedSilent",
        "critical",
        f"min(ranwatch_silent_seconds) and {_ALL_ARE_LATE} and max({silence_in_limits()}) > 1",
        "1m",
        "No cell has sent anything for {{ $value | humanizeDuration }}.",
        "ranwatch-network",
    )
    | _THROUGH_RESTARTS,
    _rule(
        "WorkerDown",
        "critical",
        "up == 0 or absent(up)",
        "1m",
        "{{ with $labels.instance }}Worker {{ . }} does not answer."
        "{{ else }}No worker can be found.{{ end }}",
        "ranwatch-pipeline",
    ),
    _rule(
        "WorkerNotReady",
        "critical",
        "ranwatch_ready == 0 or ranwatch_healthy == 0",
        "2m",
        "Worker {{ $labels.instance }} is running but not working.",
        "ranwatch-pipeline",
    ),
    _rule(
        "WorkerRestarting",
        "critical",
        # Each restart begins the waits of the two rules above again.
        "changes(process_start_time_seconds[15m]) >= 3",
        "0s",
        "Worker {{ $labels.instance }} has restarted {{ $value }} times in 15 minutes.",
        "ranwatch-pipeline",
    ),
    _rule(
        "InputDeleted",
        "critical",
        f"sum({gained(_INPUT_DELETED, '15m', 900)}) > 0",
        "0s",
        "Kafka deleted input before it was read.",
        "ranwatch-pipeline",
    ),
    _rule(
        "LagGrowing",
        "warning",
        "sum(ranwatch_lag_messages) > 1000 > sum(ranwatch_lag_messages offset 2m)",
        "5m",
        "The workers are {{ $value | humanize }} messages behind, and losing ground.",
        "ranwatch-pipeline",
    ),
    _rule(
        "DeadLetters",
        "warning",
        f"sum by (cause) ({gained('ranwatch_dead_letters_total', '5m', 300)}) > 0",
        "0s",
        "Messages were refused: {{ $labels.cause }}.",
        "ranwatch-pipeline",
    ),
    _rule(
        "Drift",
        "warning",
        # One cell may well be unlike those of training: its baselines allow for that.
        "avg by (kpi) (ranwatch_drift_ratio) > 0.2",
        "15m",
        "{{ $value | humanizePercentage }} of {{ $labels.kpi }} is outside its training range.",
        "ranwatch-pipeline",
    ),
    _rule(
        "TopicUnusable",
        "warning",
        "max by (topic) (ranwatch_topic_unusable) == 1",
        "1m",
        "The workers go on without topic {{ $labels.topic }}: it is missing, or an ACL is.",
        "ranwatch-pipeline",
    ),
    _rule(
        "ModelRefused",
        "warning",
        "ranwatch_model_refused == 1",
        "1m",
        "Worker {{ $labels.instance }} refuses the new bundle, and runs the old one.",
        "ranwatch-pipeline",
    ),
]
