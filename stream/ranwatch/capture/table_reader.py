"""What CSV, workbooks, Parquet and data frames share: one layout, and one decimal mark."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ranwatch.capture import advice, decimal_mark
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.source import FirstRows
from ranwatch.codecs.conversion import FieldTable
from ranwatch.codecs.layout import quoted
from ranwatch.errors import CaptureError

FIELDS_AT_ONCE = 2_000_000
_DATE_WITH_POINTS = re.compile(r"\d\d?\.\d\d?\.\d\d")


class TableReader:
    """Chooses a table's columns from its first rows, and gives its parts to the builder."""

    def __init__(self, builder: CaptureBuilder, sample: FirstRows, separator: str) -> None:
        builder.chooser.check_flags(list(sample))
        self._builder, self._separator = builder, separator
        self._layout = layout = builder.choose(sample)
        if not layout.time and not builder.period_ms:
            raise CaptureError(
                f"no column is named as a time. It has {quoted(list(sample), 12)}.\n"
                + advice.about_no_time(builder.source)
            )
        self.used = list(filter(layout.used.__contains__, sample))
        self.numeric = set(self.used) - layout.texts  # the others stay text, however they look
        first = decimal_mark.distinct((name, sample[name][:50]) for name in self.used)
        self._dates_have_points = any(
            _DATE_WITH_POINTS.match(field) for name in layout.time for field in first[name]
        )
        given = {"point": ".", "comma": ",", None: None}[builder.settings.decimal]
        self.mark = given or decimal_mark.shown(first)

    def learn_mark(self, columns: Iterable[tuple[str, Iterable[Any]]]) -> None:
        """The first number that shows the mark may be far into the file."""
        if not self.mark:
            texts = decimal_mark.distinct(columns)
            self.mark = decimal_mark.shown(texts) or decimal_mark.assumed(
                texts, self._separator, self._dates_have_points, self._builder.source
            )

    def add(self, columns: Mapping[str, Any], places: np.ndarray) -> None:
        name, mark = self._builder.source.format, self.mark or "."
        self._builder.add([FieldTable(name, self._layout, columns, places, decimal=mark)])
