"""Decides whether each record is scored in its partition or forwarded to its cell's home."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Message

from ranwatch import limits
from ranwatch.codecs.wire import Decoded, Refusal
from ranwatch.worker.partition import Partition
from ranwatch.worker.routing.envelopes import Forwarded, sent_ms
from ranwatch.worker.routing.gnbs import Gnbs, is_pci
from ranwatch.worker.routing.route_log import RouteLog
from ranwatch.worker.routing.routes import NO_KEY

CAUSES = ("no_key", "varying_key")
_REMEDY = (
    "A cell's records must meet in one partition, and this worker cannot forward them: its log "
    "says why. Add the ACLs that docs/operating.md lists, or use the cell's name as the key."
)


class Origin(NamedTuple):
    partition: int
    cell: str
    key: bytes | None


class Router:
    def __init__(self, route_log: RouteLog, gnbs: Gnbs, input_partitions: int) -> None:
        self._route_log, self._gnbs = route_log, gnbs
        self._input_partitions = input_partitions

    def survey(self, messages: list[Message], decoded: Decoded) -> None:
        """Learns from a sample which cells are scattered, before any is scored from a part."""
        self._claim(self._names(_origins(messages, decoded), messages, decoded))

    def split(
        self, messages: list[Message], decoded: Decoded, partitions: Mapping[int, Partition]
    ) -> tuple[Decoded, list[tuple[int, Forwarded]]]:
        """The records to score here, and the messages to forward, each with its home."""
        origins = _origins(messages, decoded)
        names = self._names(origins, messages, decoded)
        undecided = {
            it: name
            for it, name in names.items()
            if name not in partitions[it.partition].local_cells
        }
        # After partitions are added, producers move to them one by one. A keyed cell is then in
        # two partitions for a short time, and must not be claimed as scattered.
        grown = {number for number, partition in partitions.items() if partition.has_just_grown()}
        self._claim(
            {it: name for it, name in undecided.items() if it.partition not in grown or not it.key}
        )
        elsewhere: dict[Origin, int | str] = {}  # a home, or the cause of a refusal
        for origin, name in undecided.items():
            if (where := self._destination(origin, name)) is not None:
                elsewhere[origin] = where
            else:
                is_claimed = self._route_log.topic.is_open and origin.partition not in grown
                partitions[origin.partition].add_local_cell(name, not is_pci(name), is_claimed)
        if any(origin.cell != name for origin, name in names.items()):
            renamed = replace(decoded.records, cell=list(map(names.__getitem__, origins)))
            decoded = replace(decoded, records=renamed)
        if not elsewhere:
            return decoded, []

        kept, refusals = [], list(decoded.refusals)
        forwarded: dict[tuple[int, int], Forwarded] = {}  # by position and home
        for row, (position, origin) in enumerate(
            zip(decoded.message.tolist(), origins, strict=True)
        ):
            if (where := elsewhere.get(origin)) is None:
                kept.append(row)
            elif isinstance(where, str):
                refusals.append(Refusal(position, where, _REMEDY))
            else:
                if (position, where) not in forwarded:
                    forwarded[position, where] = _forwarded(messages[position])
                forwarded[position, where].cells[origin[1]] = names[origin]
        rows = np.array(kept, np.int64)
        here = Decoded(decoded.records[rows], decoded.message[rows], refusals, decoded.ignored)
        return here, [(home, message) for (_, home), message in forwarded.items()]

    def _lacks_key(self, origin: Origin) -> bool:
        return origin.key is None and self._input_partitions > 1

    def _claim(self, names: Mapping[Origin, str]) -> None:
        routes, can_forward = self._route_log.routes, self._route_log.topic.is_open
        sources = {
            (name, NO_KEY if self._lacks_key(origin) else origin.partition): None
            for origin, name in names.items()
            if len(name) <= limits.ID_LENGTH and (can_forward or not self._lacks_key(origin))
        }
        claims = (routes.claim(*it, self._input_partitions) for it in sources)
        self._route_log.add(list(filter(None, claims)))

    def _destination(self, origin: Origin, name: str) -> int | str | None:
        route = self._route_log.routes.by_cell.get(name)
        if route and route.is_scattered and self._route_log.topic.is_open:
            return route.home
        if self._lacks_key(origin) and len(name) <= limits.ID_LENGTH:
            return "no_key"
        if route and route.is_scattered and route.home != origin.partition:
            return "varying_key"
        return None

    def _names(
        self, origins: list[Any], messages: list[Message], decoded: Decoded
    ) -> dict[Origin, str]:
        """The name under which each distinct origin's records are scored."""
        heartbeat = decoded.records.heartbeat
        rows = np.argsort(heartbeat, kind="stable")[::-1].tolist()  # the first report wins
        first_rows = dict(zip(map(origins.__getitem__, rows), rows, strict=True))
        names = {}
        for row in sorted(first_rows.values()):
            origin = Origin(*origins[row])
            names[origin] = origin.cell
            if is_pci(origin.cell):
                message, ue = messages[decoded.message[row]], decoded.records.ue[row]
                names[origin] = self._gnbs.name(origin.cell, ue, message, heartbeat[row])
        return names


def _origins(messages: list[Message], decoded: Decoded) -> list[Any]:
    """Each record's `Origin`, as a plain tuple."""
    own = list(map(messages.__getitem__, decoded.message.tolist()))
    places, keys = map(Message.partition, own), map(Message.key, own)
    return list(zip(places, decoded.records.cell, keys, strict=True))


def _forwarded(message: Message) -> Forwarded:
    place = message.partition() or 0, message.offset() or 0
    return Forwarded(*place, sent_ms(message), message.key(), message.value() or b"", {})
