"""The text of `ranwatch inspect`, from the facts that `capture.inspection` finds."""

from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from ranwatch.codecs.durations import EARLIEST_EPOCH_MS, format_duration
from ranwatch.kpis.catalogue import look_up


def lines(facts: dict[str, Any]) -> list[str]:
    found = SimpleNamespace(**facts)
    text = [f"{name:<9}{fact}" for name, fact in _summary(found).items() if fact]
    text += ["", *_kpis(found)]
    by_reason: dict[str, list[str]] = {}
    for column, why in found.left_out.items():
        by_reason.setdefault(why, []).append(column)
    left_out = [f"{', '.join(names)}: {why}" for why, names in by_reason.items()]
    for heading, items in (("Left out", left_out), ("Notes", found.notes + _advice(found))):
        if items:
            text += ["", heading, *(f"  {item}" for item in items)]
    return text


def _summary(it: SimpleNamespace) -> dict[str, str]:
    files = it.files[0] if len(it.files) == 1 else f"{len(it.files):,} files"
    records = f"{it.records:,}"
    if it.heartbeats:
        records += f", and {it.heartbeats:,} heartbeats"
    if it.skipped:
        records += f"; {it.skipped:,} rows skipped"
    gaps = f"none longer than {format_duration(it.gap_ms)}"
    if it.gaps:
        longest = format_duration(it.longest_gap_ms)
        gaps = f"{it.gaps:,} longer than {format_duration(it.gap_ms)}; the longest is {longest}"
    no_ue = "each file is one UE" if it.one_ue_a_file else "each cell is one series"
    return {
        "Capture": f"{files} ({', '.join(it.formats)})",
        "Records": records,
        "Series": f"{it.series:,} in {it.cells:,} {'cells' if it.cells > 1 else 'cell'}",
        "Time": f"{it.columns.time or 'by --period'}: {_span(it.first_ts, it.last_ts)}",
        "Cell": it.columns.cell or 'no column, so "default"',
        "UE": it.columns.ue or f"no column, so {no_ue}",
        "Label": it.label and f"{it.label}: {it.anomalous:,} anomalous of {it.labelled:,} labelled",
        "Period": format_duration(it.period_ms),
        "Gaps": gaps,
        "Windows": f"{it.full_window_share:.1%} of records have a full window of {it.window}",
        "Refused": ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in it.refused.items()),
    }


def _kpis(it: SimpleNamespace) -> list[str]:
    title, width = f"KPIs ({len(it.kpis)})", max(map(len, [*it.kpis, "KPIs (000)"]))
    text = [f"{title:<{width}}  kind      missing {'min':>11} {'max':>11}"]
    for name, kpi in it.values.items():
        low, high = ("-" if end is None else f"{end:.5g}" for end in (kpi["min"], kpi["max"]))
        share = f"{kpi['missing'] / it.records:.1%}" if kpi["missing"] else "0"
        share = "<0.1%" if share == "0.0%" else share
        applies = {
            "constant": kpi["min"] is not None and kpi["min"] == kpi["max"],
            "counter": kpi["counter"],
            f'from "{kpi["column"]}"': kpi["column"] not in (name, None),
        }
        remarks = ", ".join(filter(applies.get, applies))
        line = f"{name:<{width}}  {kpi['kind']:<8}  {share:>7} {low:>11} {high:>11}  {remarks}"
        text.append(line.rstrip())
    return text


def _advice(it: SimpleNamespace) -> list[str]:
    advice = []
    if it.full_window_share < 0.5:
        advice.append(
            "Under half of the records have a full window. Check the UE and cell columns, "
            "or train with a shorter --window or more --gap-periods."
        )
    if any(kpi["kind"] == "unknown" and look_up(name).pages for name, kpi in it.values.items()):
        advice.append(
            "A KPI of unknown kind is an anomaly when it is far from usual in either direction. "
            "Say which direction is worse with --kpi-kind NAME=KIND, or leave it out with "
            "--exclude."
        )
    return advice


def _span(first: int, last: int) -> str:
    if first < EARLIEST_EPOCH_MS:
        return f"{format_duration(last - first)} from the start"
    start, end = (f"{datetime.fromtimestamp(ts // 1000, UTC):%F %T}" for ts in (first, last))
    return f"{start} to {end} UTC"
