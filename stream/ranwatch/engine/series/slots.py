"""Gives each live name a row in the state arrays, and takes the row back when the name goes."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import repeat
from typing import Generic, TypeVar

import numpy as np

Name = TypeVar("Name", bound=Hashable)
UNKNOWN = -1


class Slots(Generic[Name]):
    def __init__(self) -> None:
        self.by_name: dict[Name, int] = {}
        self.names: list[Name] = []  # by slot; stale where the slot is free
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self.by_name)

    def find(self, names: Iterable[Name], count: int) -> np.ndarray:
        """(count,) slots, UNKNOWN for a name that has none."""
        return np.fromiter(map(self.by_name.get, names, repeat(UNKNOWN)), np.int64, count)

    def add(self, name: Name) -> int:
        if self._free:
            slot = self._free.pop()
            self.names[slot] = name
        else:
            slot = len(self.names)
            self.names.append(name)
        self.by_name[name] = slot
        return slot

    def live(self) -> np.ndarray:
        return np.fromiter(self.by_name.values(), np.int64, len(self))

    def release(self, slots: Sequence[int]) -> None:
        for slot in slots:
            del self.by_name[self.names[slot]]
        self._free.extend(slots)
