"""Saves a simulation as a capture file, a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from ranwatch.atomic import replacing_file
from ranwatch.errors import RanwatchError
from ranwatch.simulator.link import KPIS
from ranwatch.simulator.simulation import Chunk, Simulation


def write_capture(simulation: Simulation, path: Path) -> Iterator[int]:
    """Writes as it is iterated, and yields the number of records in each piece written."""
    formats = {".csv": _csv, ".jsonl": _native}
    if (encode := formats.get(path.suffix.lower())) is None:
        raise RanwatchError(f"{path}: the name chooses the format. End it in .csv or .jsonl.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing_file(path) as file:
        if encode is _csv:
            file.write(f"ts,cell,ue,label,fault,regime,{','.join(KPIS)}\n".encode())
        for chunk in simulation.chunks():
            file.write(encode(chunk, simulation))
            yield len(chunk.records)


def _csv(chunk: Chunk, simulation: Simulation) -> bytes:
    records = chunk.records
    columns = [records.ts, (chunk.fault != "").astype(int), chunk.fault, chunk.regime]
    for step, values in zip(simulation.reporting_steps, records.values.T, strict=True):
        columns.append(np.nan_to_num(values).astype(int) if step == 1 else values)
    ts, *rest = (column.tolist() for column in columns)
    rows = list(zip(ts, records.cell, records.ue, *rest, strict=True))
    for row in np.flatnonzero(records.heartbeat).tolist():
        rows[row] = (ts[row], records.cell[row], *[""] * (1 + len(rest)))
    # Our own names need no quoting, so a JSON array less its brackets and quotes is a CSV row,
    # and msgspec prints numbers several times as fast as the csv module.
    return msgspec.json.Encoder().encode_lines(rows).translate(None, b'[]"')


def _native(chunk: Chunk, _: Simulation) -> bytes:
    from ranwatch.codecs.json_output import encode_records

    return b"\n".join([*encode_records(chunk.records, KPIS), b""])
