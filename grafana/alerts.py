"""The alert rules. Each has a section of its own name in docs/runbook.md."""

from typing import Any

from grafana.queries import scoped

GRAFANA = "http://127.0.0.1:3000"  # as those who are paged reach it

_CELL_BOARD = "ranwatch-cell?var-cell={{ $labels.cell | urlquery }}"
# %q quotes a name as PromQL does.
_BLAME = scoped(
    "{{ range query (printf `max by (kpi) (ranwatch_blamed_kpi_expected{cell=%q})` $labels.cell)"
    ' | sortByLabel "kpi" }}{{ .Labels.kpi }} '
    "{{ range query (printf `max(ranwatch_blamed_kpi_observed{cell=%q, kpi=%q})`"
    " $labels.cell .Labels.kpi) }}{{ .Value }}{{ end }}, expected {{ .Value }}. {{ end }}"
)


def _rule(
    name: str, severity: str, query: str, lasting: str, summary: str, board: str, **more: str
) -> dict[str, Any]:
    return {
        "alert": f"Ranwatch{name}",
        "expr": scoped(query),
        "for": lasting,
        "labels": {"severity": severity},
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
        "critical",
        # The counter catches one that opened and closed between two scrapes.
        'sum by (cell) (ranwatch_open_incidents{scope="cell"}) > 0 or '
        'sum by (cell) (increase(ranwatch_incidents_total{scope="cell"}[1m])) > 0',
        "5s",  # one more scrape, by which the KPIs to blame are there
        "Cell {{ $labels.cell }} has an incident.",
        _CELL_BOARD,
        description=_BLAME,
    ),
    _rule(
        "CellSilent",
        "critical",
        # Looking back keeps a dead cell in view when a worker restarts and has never heard of it.
        # While the workers are away or behind, the silence is ours.
        "time() - max by (cell) (max_over_time(ranwatch_last_seen_timestamp_seconds[30m])) > 120 "
        "and on () max(ranwatch_ready) == 1 unless on () sum(ranwatch_lag_messages) > 10000",
        "1m",
        "Cell {{ $labels.cell }} has sent nothing for {{ $value | humanizeDuration }}.",
        _CELL_BOARD,
    ),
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
        "sum by (cause) (rate(ranwatch_dead_letters_total[2m])) > 0",
        "5m",
        "Messages keep being refused: {{ $labels.cause }}.",
        "ranwatch-pipeline",
    ),
    _rule(
        "Drift",
        "warning",
        "max by (kpi) (ranwatch_drift_ratio) > 0.2",
        "15m",
        "{{ $value | humanizePercentage }} of {{ $labels.kpi }} is outside its training range.",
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
