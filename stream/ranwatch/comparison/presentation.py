"""A comparison as text for a terminal, and as one self-contained HTML page."""

from collections.abc import Sequence
from typing import NamedTuple

from ranwatch.comparison.captures import Comparison
from ranwatch.comparison.episodes import Episode, KnownFault
from ranwatch.comparison.trial import FEWEST_FAULTS
from ranwatch.comparison.verdict import objections
from ranwatch.terminal import printable
from ranwatch.web.templating import clock, duration_in_words, templates

_MOST_PRINTED, _MOST_LISTED, _MOST_LANES = 10, 500, 20


class Section(NamedTuple):
    title: str
    episodes: list[Episode]  # the pages first


def text(comparison: Comparison) -> str:
    lines = [*_introduction(comparison), ""]
    for table in _figures(comparison), _incidents(comparison):
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for name, *cells in table:
            cells = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
            lines.append("  ".join([name.ljust(widths[0]), *cells]))
        lines.append("")
    for title, episodes in _differences(comparison):
        if pages := [episode for episode in episodes if episode.ue is None]:
            lines.append(f"{title}, pages (UTC):")
            lines += [
                f"  {clock(it.since)}  {it.cell}  {it.incident.kpis[0]}"
                for it in pages[:_MOST_PRINTED]
            ]
            more = len(pages) - _MOST_PRINTED
            lines += [f"  and {more:,} more, which --report lists", ""] if more > 0 else [""]
    return "\n".join(map(printable, [*lines, _verdict(comparison)]))


def html(comparison: Comparison) -> str:
    capture, faults = comparison.models[0].capture, comparison.faults or []
    start, end = (ts + capture.shift_ms for ts in (capture.survey.first_ts, capture.survey.last_ts))
    differences = _differences(comparison)
    shared = [episode for episode, _ in comparison.matching.both]
    return (
        templates("ranwatch.report")
        .get_template("comparison.html")
        .render(
            title=capture.title,
            introduction=_introduction(comparison),
            verdict=_verdict(comparison),
            tables=[_figures(comparison), _incidents(comparison)],
            sections=[*differences, Section("Found by both", _pages_first(shared))],
            faults=list(zip(faults, *(it.delays for it in comparison.figures), strict=False)),
            lanes=_lanes(comparison, differences, faults),
            start=start,
            length=max(end - start, 1),
            most=_MOST_LISTED,
        )
    )


def _introduction(comparison: Comparison) -> list[str]:
    capture = comparison.models[0].capture
    lines = [
        f"{letter}: model {it.bundle.manifest.id} in {it.name}"
        for letter, it in zip("AB", comparison.models, strict=True)
    ]
    learned = f"the workers' baselines of {comparison.learned_cells:,} cells"
    lines.append(
        f"{capture.title}: {capture.records:,} records. The models start from "
        f"{learned if comparison.learned_cells else 'their own baselines'}."
    )
    if comparison.faults is None and comparison.figures:
        lines.append(
            "With no --label, the capture is taken to be normal: each page but an outage counts "
            "as false, and faults are planted in a copy."
        )
    return lines


def _figures(comparison: Comparison) -> list[list[str]]:
    found, figures = comparison.found, comparison.figures
    table = [
        ["", "A", "B"],
        ["pages", *(f"{sum(it.ue is None for it in its):,}" for its in found)],
        ["UE incidents", *(f"{sum(it.ue is not None for it in its):,}" for its in found)],
    ]
    if figures:
        kind = "planted" if comparison.faults is None else "labelled"
        medians = (it.median_delay_ms for it in figures)
        table += [
            ["false pages", *(f"{it.false_pages:,}" for it in figures)],
            ["time in false pages", *(duration_in_words(it.false_page_ms) for it in figures)],
            ["false UE incidents", *(f"{it.false_ue_incidents:,}" for it in figures)],
            [f"{kind} faults found", *(f"{it.found:,} of {len(it.delays):,}" for it in figures)],
            ["median delay", *("none" if ms is None else duration_in_words(ms) for ms in medians)],
        ]
    return table


def _incidents(comparison: Comparison) -> list[list[str]]:
    matching = comparison.matching
    groups = [first for first, _ in matching.both], matching.only_first, matching.only_second
    return [
        ["found by", "both", "only A", "only B"],
        ["pages", *(f"{sum(it.ue is None for it in group):,}" for group in groups)],
        ["UE incidents", *(f"{sum(it.ue is not None for it in group):,}" for group in groups)],
    ]


def _differences(comparison: Comparison) -> list[Section]:
    return [
        Section("Found only by A", _pages_first(comparison.matching.only_first)),
        Section("Found only by B", _pages_first(comparison.matching.only_second)),
    ]


def _pages_first(episodes: Sequence[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda it: (it.ue is not None, it.since))


def _verdict(comparison: Comparison) -> str:
    if not comparison.figures:
        return "Each model has KPIs that the other lacks, so only --label can show which is better."
    if against := objections(*comparison.figures):
        return f"B is worse than A: {'; '.join(against.values())}."
    if (faults := len(comparison.figures[0].delays)) < FEWEST_FAULTS:
        return f"B is no worse than A here, but with {faults} faults that says little."
    return "B is no worse than A."


def _lanes(
    comparison: Comparison, differences: list[Section], faults: list[KnownFault]
) -> dict[str, dict[str, list[tuple[int, int]]]]:
    """By cell and by row, the spans to draw. Cells in which the models differ come first."""
    pages = [[it for it in found if it.ue is None] for found in comparison.found]
    differing = [it for section in differences for it in section.episodes if it.ue is None]
    cells = dict.fromkeys([it.cell for it in (*differing, *pages[0])] + [it.cell for it in faults])
    lanes = {}
    for cell in sorted(list(cells)[:_MOST_LANES]):
        lanes[cell] = {
            letter: [(it.since, it.closed) for it in found if it.cell == cell][:_MOST_LISTED]
            for letter, found in zip("AB", pages, strict=True)
        }
        if faults:
            spans = [(it.start, it.end) for it in faults if it.cell == cell]
            lanes[cell]["faults"] = spans[:_MOST_LISTED]
    return lanes
