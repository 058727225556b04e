"""Whether the KPIs of a capture's files fit the flags, each other and the model."""

import logging

from ranwatch import limits
from ranwatch.bundle.manifest import Manifest
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.codecs import durations, names, units
from ranwatch.codecs.layout import EXCLUDED, NOT_ASKED_FOR, listed, quoted
from ranwatch.errors import CaptureError
from ranwatch.terminal import printable

log = logging.getLogger(__name__)

FARTHEST_PERIOD = 1.9  # times the bundle's, either way: just short of every other report missing


def check_flags(builder: CaptureBuilder, title: str) -> None:
    """Each name in these flags must have been found in some file."""
    settings, label = builder.settings, builder.chooser.label
    kpis = [it.column for it in builder.kpi_columns.values()]
    excluded = [column for column, why in builder.left_out.items() if why == EXCLUDED]
    labelled = any(it.layout.label for it in builder.sources)
    for flag, wanted, found in (
        ("--exclude", listed(settings.exclude), excluded),
        ("--kpis", [] if builder.chooser.model_kpis else listed(settings.kpis), kpis + excluded),
        ("--label", [label] if label and not labelled else [], []),
    ):
        for name in (it for it in wanted if not names.find(found, it, typed=True)):
            columns = quoted([*kpis, *builder.left_out])
            raise CaptureError(f'{title}: {flag} "{name}" does not name exactly one of {columns}.')


def kpis_of(builder: CaptureBuilder, title: str) -> list[str]:
    """The KPIs' names. The columns that prove to be none are added to `builder.left_out`."""
    kpis, left_out, model_kpis = [], builder.left_out, builder.chooser.model_kpis
    for name, kpi in builder.kpi_columns.items():
        if kpi.is_text:
            left_out[kpi.column] = f"not numbers, e.g. {kpi.example}"
            if builder.settings.kpis and not model_kpis:
                raise CaptureError(f'{title}: --kpis "{kpi.column}": {left_out[kpi.column]}.')
        elif not kpi.numbers and not (model_kpis or builder.settings.kpis):
            left_out[kpi.column] = "no values"
        else:
            kpi.check_units()
            kpis.append(name)
    if model_kpis:
        return list(model_kpis)
    if not kpis:
        reasons = "; ".join(f'"{column}": {why}' for column, why in list(left_out.items())[:12])
        raise CaptureError(f"{title}: no column is a KPI ({reasons}).\nName them with --kpis A,B,C")
    if len(kpis) > limits.KPIS:
        raise CaptureError(
            f"{title}: {len(kpis):,} KPIs, and the limit is {limits.KPIS}. Choose with --kpis A,B,C"
        )
    for file, lacks in _lacking(builder, kpis).items():
        if 2 * len(lacks) > len(kpis):
            raise CaptureError(
                f"{file} lacks {len(lacks)} of the {len(kpis)} KPIs that are in any of the "
                f"files: {quoted(lacks, 8)}.\n"
                "Read each kind of file by itself, or name the KPIs they share with --kpis A,B,C"
            )
    return kpis


def remarks(builder: CaptureBuilder, kpis: list[str]) -> list[str]:
    lacking = _lacking(builder, kpis).items()
    found = [f"{file}: lacks {quoted(lacks, 8)}, read as missing" for file, lacks in lacking]
    return found + builder.kpi_columns.remarks(kpis)


def check(builder: CaptureBuilder, manifest: Manifest, period_ms: float, title: str) -> None:
    """Lists every way in which the capture differs from what the model was trained on."""
    problems = []
    lacking = _lacking(builder, manifest.kpis)
    for lacks in dict.fromkeys(lacking.values()):
        files = [file for file, it in lacking.items() if it == lacks]
        who = "it" if len(files) == len(builder.sources) else files[0]
        problems.append(
            f"{who} lacks {len(lacks)} of the model's {len(manifest.kpis)} KPIs: {quoted(lacks)}"
        )
    spare = [column for column, why in builder.left_out.items() if why == NOT_ASKED_FOR]
    if lacking and spare:
        problems.append(f"it has columns that the model does not know: {quoted(spare)}")
    for name, kpi in builder.kpi_columns.items():
        unit, trained = kpi.unit, manifest.columns.units.get(name)
        if kpi.is_text:
            problems.append(f'"{kpi.column}" does not hold numbers, e.g. {kpi.example}')
        elif unit and trained and units.spelling(trained) != units.spelling(unit):
            problems.append(f'"{name}" is in {unit}, and the model\'s is in {trained}')
    if not 1 / FARTHEST_PERIOD < period_ms / manifest.period_ms < FARTHEST_PERIOD:
        own, trained = map(durations.format_duration, (period_ms, manifest.period_ms))
        problems.append(f"its period is {own}, and the model's is {trained}")
    if problems and not builder.settings.allow_misfit:
        items = "".join(f"\n  - {problem}" for problem in problems)
        raise CaptureError(
            f"{title} does not fit the model:{items}\n"
            "Train a model on data like this with `ranwatch train`, or continue with --allow-misfit"
        )
    for problem in problems:
        log.warning("%s", printable(f"{title} does not fit the model: {problem}"))


def _lacking(builder: CaptureBuilder, kpis: list[str]) -> dict[str, tuple[str, ...]]:
    """By file, the KPIs for which it has no column. All long tables count as one file."""
    in_long = {kpi for source in builder.sources if source.layout.long for kpi in source.kpis}
    lacking = {
        it.name: tuple(kpi for kpi in kpis if kpi not in (in_long if it.layout.long else it.kpis))
        for it in builder.sources
        if it.kpis or it.rows > it.heartbeats
    }
    return {file: lacks for file, lacks in lacking.items() if lacks}
