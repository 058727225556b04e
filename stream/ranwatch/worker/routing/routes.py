"""Computes each cell's home from the log of claims, which all workers read in the same order."""

import zlib
from dataclasses import dataclass, field

from msgspec import Struct

from ranwatch import limits

FORMAT_VERSION = 1
NO_KEY = -1  # in place of a partition: such messages may arrive in any


class Claim(Struct, frozen=True, tag="cell", tag_field="kind"):
    """A partition has received records of a cell."""

    cell: str
    partition: int
    home: int  # where the cell is scored, unless an earlier claim has decided that
    partitions: int  # that the input topic had
    version: int = FORMAT_VERSION


class Naming(Struct, frozen=True, tag="name", tag_field="kind"):
    """The cell that a PCI stands for in the messages with one key."""

    pci: str
    key: bytes
    cell: str
    partition: int
    # How many namings of this PCI its writer knew. If the log has more, this one is ignored.
    rivals: int
    version: int = FORMAT_VERSION


@dataclass
class Route:
    home: int
    partitions: int
    sources: set[int] = field(default_factory=set)

    @property
    def is_scattered(self) -> bool:
        """Then all of its records are forwarded, those that arrive in its home too."""
        return self.sources != {self.home}


class Routes:
    def __init__(self) -> None:
        self.by_cell: dict[str, Route] = {}
        self.namings: dict[str, dict[bytes, Naming]] = {}  # by PCI and key
        self.scattered: set[str] = set()

    def add(self, entry: Claim | Naming) -> None:
        if isinstance(entry, Naming):
            known = self.namings.setdefault(entry.pci, {})
            if entry.rivals >= len(known):
                known.setdefault(entry.key, entry)
            return
        route = self.by_cell.get(entry.cell)
        # Adding partitions moves a keyed cell. It gets a new home, and is not scattered.
        if route is None or (entry.partitions > route.partitions and not route.is_scattered):
            route = self.by_cell[entry.cell] = Route(entry.home, entry.partitions)
        if entry.partitions >= route.partitions or entry.partition == NO_KEY:
            route.sources.add(entry.partition)
        if route.is_scattered:
            self.scattered.add(entry.cell)

    def claim(self, cell: str, partition: int, partitions: int) -> Claim | None:
        """What to add for a record of `cell` in `partition`. None if it is already known."""
        route = self.by_cell.get(cell)
        if route is None and len(self.by_cell) >= limits.ROUTED_CELLS:
            return None
        if route is None or (partitions > route.partitions and not route.is_scattered):
            home = default_home(cell, partitions) if partition == NO_KEY else partition
            return Claim(cell, partition, home, partitions)
        if route.is_scattered or partition in route.sources:
            return None
        return Claim(cell, partition, route.home, partitions)


def default_home(cell: str, partitions: int) -> int:
    return zlib.crc32(cell.encode()) % partitions
