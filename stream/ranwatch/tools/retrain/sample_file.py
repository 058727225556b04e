"""The sample on disk, with the offsets that it has reached: one file, replaced in one step.

It is a zip file of NumPy arrays, each with a checksum: `version`, `state` (JSON), `rows`, `values`.
"""

import zipfile
from pathlib import Path

import msgspec
import numpy as np

from ranwatch.atomic import replacing_file
from ranwatch.errors import RanwatchError
from ranwatch.tools.retrain.pseudonyms import Bookmark
from ranwatch.tools.retrain.sample import ROW, SampleHeader

FORMAT_VERSION = 1


class DamagedSample(RanwatchError):
    """The sample's file cannot be used."""


class SampleState(msgspec.Struct, frozen=True, kw_only=True):
    topic: str
    offsets: dict[int, int]  # by partition: the first message that is not in the sample
    header: SampleHeader
    ues: int  # the numbers that were given to UEs
    bookmarks: list[Bookmark]


def write(path: Path, saved: SampleState, rows: np.ndarray, values: np.ndarray) -> None:
    state = np.frombuffer(msgspec.json.encode(saved), np.uint8)
    with replacing_file(path) as file:
        np.savez(file, version=FORMAT_VERSION, state=state, rows=rows, values=values)


def read(path: Path) -> tuple[SampleState, np.ndarray, np.ndarray]:
    try:
        with path.open("rb") as opened, np.lib.npyio.NpzFile(opened) as file:
            if (version := int(file["version"])) != FORMAT_VERSION:
                raise RanwatchError(
                    f"{path} has format version {version}, and this ranwatch reads version "
                    f"{FORMAT_VERSION}. Upgrade ranwatch, or delete the file to start a new sample."
                )
            saved = msgspec.json.decode(file["state"].tobytes(), type=SampleState)
            rows, values = file["rows"], file["values"]
        shapes = (rows.dtype, rows.ndim, values.dtype, values.shape)
        if shapes != (ROW, 1, np.float64, (len(rows), len(saved.header.kpis))):
            raise ValueError("its arrays do not fit")
        if (rows["cell"] >= len(saved.header.cells)).any():
            raise ValueError("a record has no cell")
    except (
        zipfile.BadZipFile,
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        RuntimeError,
    ) as error:
        raise DamagedSample(f"{path} is damaged: {error}") from error
    return saved, rows, values
