"""A row is a shape and its fields. What depends only on names is worked out once, in the shape."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeVar

Row = dict[str, Any]
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_MOST_REMEMBERED = 500_000  # characters of names: a thousand shapes or so


class Shape:
    """The columns of the rows that spell out the same names in the same order."""

    def __init__(self, places: Mapping[str, int | None], zeros: Iterable[str] = ()) -> None:
        """`places` tells where each column is among a row's fields; None if it is always missing.

        In the columns of `zeros`, 0 stands for no measurement.
        """
        self.columns = tuple(places)
        self.may_be_native = "kpis" in places or places.keys() <= {"ts", "cell", "ue"}
        self._zeros = tuple(zeros)
        # A filler is put last. Two more of it are picked, so that the result is always a tuple.
        self._pick = itemgetter(*[-1 if it is None else it for it in places.values()], -1, -1)

    def row(self, fields: tuple) -> Row:
        row = dict(zip(self.columns, self._pick((*fields, None)), strict=False))
        for name in self._zeros:
            if row[name] == 0:
                row[name] = None
        return row

    def table(self, rows: list[tuple]) -> dict[str, Sequence[Any]]:
        """The same for many rows, by column."""
        columns = (*zip(*rows, strict=True), (None,) * len(rows))
        table = dict(zip(self.columns, self._pick(columns), strict=False))
        for name in self._zeros:
            if 0 in table[name]:
                table[name] = [None if field == 0 else field for field in table[name]]
        return table


Entry = tuple[Shape, tuple]  # a row, as its shape and its fields


class Remembered(dict[_Key, _Value]):
    """A cache, by subscript. It is bounded by the size of its keys, as one may fill a message."""

    def __init__(self, make: Callable[[_Key], _Value]) -> None:
        self._make = make
        self._size = 0

    def __missing__(self, key: _Key) -> _Value:
        if self._size > _MOST_REMEMBERED:
            self.clear()
            self._size = 0
        self[key] = value = self._make(key)
        self._size += len(repr(key))
        return value


def places(names: Iterable[str]) -> dict[str, int | None]:
    """Of two fields with one name, the later counts."""
    return {name: place for place, name in enumerate(names)}


def entry(row: Row) -> Entry:
    return _PLAIN[tuple(row)], tuple(row.values())


_PLAIN = Remembered[tuple[str, ...], Shape](lambda names: Shape(places(names)))
