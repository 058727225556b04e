"""Which columns proved to be KPIs, and whether they fit each other and the model."""

import logging

from ranwatch import limits
from ranwatch.bundle.manifest import Manifest
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.codecs import names, times, units
from ranwatch.codecs.layout import EXCLUDED, NOT_ASKED_FOR, listed, quoted
from ranwatch.errors import CaptureError
from ranwatch.terminal import printable

log = logging.getLogger(__name__)

FARTHEST_PERIOD = 1.9  # times the bundle's, either way: just short of every other report missing


def kpis_of(
    builder: CaptureBuilder, manifest: Manifest | None, title: str
) -> tuple[list[str], dict[str, str]]:
    """The KPIs' names, and why each other column was left out."""
    left_out = dict(builder.left_out)
    excluded = [column for column, why in left_out.items() if why == EXCLUDED]
    for name in listed(builder.settings.exclude):
        if not names.find(excluded, name, typed=True):
            columns = [*(tally.column for tally in builder.tallies.values()), *left_out]
            raise CaptureError(
                f'{title}: --exclude "{name}" does not name exactly one of {quoted(columns)}.'
            )
    kpis = []
    for name, tally in builder.tallies.items():
        if tally.unreadable > tally.numbers:
            left_out[tally.column] = f"not numbers, e.g. {tally.example}"
        elif not tally.numbers and not (manifest or builder.settings.kpis):
            left_out[tally.column] = "no values"
        else:
            kpis.append(name)
        if name in kpis and len({units.spelling(unit) for unit in tally.units}) > 1:
            uses = " and ".join(f"{unit} in {source}" for unit, source in tally.units.items())
            raise CaptureError(
                f'"{tally.column}" is given in {uses}.\n'
                "Convert it to one unit, or leave it out with --exclude"
            )
    if manifest:
        return list(manifest.kpis), left_out
    unusable = {c: why for c, why in left_out.items() if why.startswith("not numbers")}
    found = [tally.column for tally in builder.tallies.values()] + excluded
    for name in listed(builder.settings.kpis):
        if not names.find(found, name, typed=True):
            unusable[name] = "it does not name exactly one column"
    if builder.settings.kpis and unusable:
        faults = "; ".join(f'"{column}": {why}' for column, why in unusable.items())
        others = [column for column, why in left_out.items() if why == NOT_ASKED_FOR]
        raise CaptureError(f"{title}: --kpis {faults}.\nIts other KPIs are {quoted(others)}.")
    if not kpis:
        reasons = "; ".join(f'"{column}": {why}' for column, why in list(left_out.items())[:12])
        raise CaptureError(f"{title}: no column is a KPI ({reasons}).\nName them with --kpis A,B,C")
    if len(kpis) > limits.KPIS:
        raise CaptureError(
            f"{title}: {len(kpis):,} KPIs, and the limit is {limits.KPIS}. Choose with --kpis A,B,C"
        )
    for index, lacks in _lacking(builder, kpis).items():
        if 2 * len(lacks) > len(kpis):
            raise CaptureError(
                f"{builder.sources[index].name} lacks {len(lacks)} of the {len(kpis)} KPIs that "
                f"the files have between them: {quoted(lacks, 8)}.\n"
                "Read each kind of file by itself, or name the KPIs they share with --kpis A,B,C"
            )
    return kpis, left_out


def remarks(builder: CaptureBuilder, kpis: list[str]) -> list[str]:
    found = [
        f"{builder.sources[index].name}: lacks {quoted(lacks, 8)}, read as missing"
        for index, lacks in _lacking(builder, kpis).items()
    ]
    for name, tally in builder.tallies.items():
        if tally.unreadable and name in kpis:
            found.append(
                f'"{tally.column}": {tally.unreadable:,} of its values are not numbers, and were '
                f"read as missing, e.g. {tally.example}"
            )
        elif tally.unreadable and tally.numbers:
            found.append(f'"{tally.column}" is left out: mostly not numbers, e.g. {tally.example}')
    return found


def check(builder: CaptureBuilder, manifest: Manifest, period_ms: float, title: str) -> None:
    """Lists every way in which the capture differs from what the model was trained on."""
    faults = []
    lacking = _lacking(builder, manifest.kpis)
    for lacks in dict.fromkeys(map(tuple, lacking.values())):
        files = [builder.sources[at].name for at, it in lacking.items() if tuple(it) == lacks]
        who = "it" if len(files) == len(builder.sources) else files[0]
        faults.append(
            f"{who} lacks {len(lacks)} of the model's {len(manifest.kpis)} KPIs: {quoted(lacks)}"
        )
    spare = [column for column, why in builder.left_out.items() if why == NOT_ASKED_FOR]
    if lacking and spare:
        faults.append(f"it has columns that the model does not know: {quoted(spare)}")
    for name, tally in builder.tallies.items():
        trained = manifest.columns.units.get(name)
        if tally.unreadable > tally.numbers:
            faults.append(f'"{tally.column}" does not hold numbers, e.g. {tally.example}')
        elif (
            trained
            and tally.units
            and units.spelling(trained) != units.spelling(unit := next(iter(tally.units)))
        ):
            faults.append(f'"{name}" is in {unit}, and the model\'s is in {trained}')
    if not 1 / FARTHEST_PERIOD < period_ms / manifest.period_ms < FARTHEST_PERIOD:
        faults.append(
            f"its period is {times.spoken(period_ms)}, and the model's is "
            f"{times.spoken(manifest.period_ms)}"
        )
    if faults and builder.settings.allow_misfit:
        for fault in faults:
            log.warning("%s", printable(f"{title} does not fit the model: {fault}"))
    elif faults:
        items = "".join(f"\n  - {fault}" for fault in faults)
        raise CaptureError(
            f"{title} does not fit the model:{items}\n"
            "Train a model on data like this with `ranwatch train`, or go on with --allow-misfit"
        )


def _lacking(builder: CaptureBuilder, kpis: list[str]) -> dict[int, list[str]]:
    """By source, the KPIs for which it has no column."""
    has = {name: tally.sources for name, tally in builder.tallies.items()}
    long = {index for index, source in enumerate(builder.sources) if source.layout.long}
    has = {name: it | long if it & long else it for name, it in has.items()}  # those are merged
    reporting = set().union(*has.values()) or set(range(len(builder.sources)))
    lacking = {
        index: [name for name in kpis if index not in has.get(name, ())]
        for index, source in enumerate(builder.sources)
        if index in reporting or source.rows > source.heartbeats
    }
    return {index: lacks for index, lacks in lacking.items() if lacks}
