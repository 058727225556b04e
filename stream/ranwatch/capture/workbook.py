"""Excel and OpenDocument workbooks. Each sheet of data is read as the CSV that it would save."""

import csv
import io
from contextlib import suppress
from pathlib import Path
from typing import Any

from ranwatch.capture import delimited
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.header import find_header
from ranwatch.codecs import formats, names
from ranwatch.errors import CaptureError

_ROWS_AT_ONCE = 20_000


def read(path: Path, builder: CaptureBuilder) -> None:
    """The data is in the largest sheet with a time column, and any others with its header."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except CalamineError:
        raise CaptureError(
            f"it is an archive, or a workbook that is damaged or has a password.\n{formats.READ} "
            "Unpack an archive first."
        ) from None
    headers: dict[str, list[str]] = {}
    for name, sheet in sheets.items():
        with suppress(CaptureError):
            headers[name] = find_header(_text(sheet.to_python(False, 200))).names
    if not headers:
        raise CaptureError("none of its sheets has a table with a header row.")
    best = max(
        headers, key=lambda it: (bool(names.best(headers[it], names.TIME)), sheets[it].height)
    )
    source = builder.source
    source.format, source.place = "workbook", "row"
    for name, sheet in sheets.items():
        if headers.get(name) == headers[best]:
            rows = sheet.to_python(skip_empty_area=False)
            starts = range(0, len(rows), _ROWS_AT_ONCE)
            delimited.read((_text(rows[at : at + _ROWS_AT_ONCE]) for at in starts), builder)
        elif sheet.height:
            source.note(f'skipped the sheet "{name}", which has other columns than "{best}"')


def _text(rows: list[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, "excel-tab", lineterminator="\n").writerows(map(_field, row) for row in rows)
    return text.getvalue()


def _field(cell: Any) -> Any:
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    if isinstance(cell, float) and round(cell, 3) == cell:  # 1.2340 cannot be taken for 1234
        return int(cell) if cell.is_integer() else f"{cell:.4f}"
    return cell
