"""Excel and OpenDocument workbooks. Each sheet of data is read as the CSV that it would save."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from ranwatch.capture import delimited, header
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.codecs import formats
from ranwatch.errors import CaptureError


def read(path: Path, builder: CaptureBuilder) -> None:
    """The data is in the largest sheet with a time column, and any others with its header."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {
            it: book.get_sheet_by_name(it, load_merged_cells=False) for it in book.sheet_names
        }
    except CalamineError:
        raise CaptureError(
            "it is an archive, or a workbook that is damaged or has a password.\n"
            f"{formats.SUPPORTED} Unpack an archive first."
        ) from None
    tops, headers = {}, {}  # by sheet: its rows down to the header, and the names in that
    for name, sheet in sheets.items():
        start = _texts(sheet.to_python(False, header.ROWS))
        with suppress(CaptureError):
            tops[name] = start[: header.find({" ": start or [[]]})[1]]
            headers[name] = list(filter(None, tops[name][-1]))
    if not headers:
        raise CaptureError("none of its sheets has a table with a header row.")
    best = max(headers, key=lambda it: (header.has_time(headers[it]), sheets[it].height))
    builder.source.format, builder.source.place = "workbook", "row"
    for name, sheet in sheets.items():
        if headers.get(name) == headers[best]:
            delimited.read_rows(tops[name], _blocks(sheet, len(tops[name])), "\t", builder)
        elif sheet.height:
            builder.source.note(
                f'skipped the sheet "{name}", which has other columns than "{best}"'
            )


def _blocks(sheet: Any, first: int) -> Iterator[delimited.Block]:
    rows = sheet.to_python(skip_empty_area=False)
    for start in range(first, len(rows), delimited.BLOCK_ROWS):
        block = _texts(rows[start : start + delimited.BLOCK_ROWS])
        yield range(start + 1, start + 1 + len(block)), block


def _texts(rows: list[list[Any]]) -> list[list[str]]:
    return [list(map(_text, row)) for row in rows]


@lru_cache(maxsize=4096, typed=True)
def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return " ".join(str(cell).splitlines()).strip()
    text = repr(cell).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text  # 1.2340 is never 1234
