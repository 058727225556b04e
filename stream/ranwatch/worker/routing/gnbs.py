"""Tells two gNBs with the same PCI apart, where only the messages' keys name them.

Two keys that report one PCI at the same time are two gNBs. A key that follows another, or that
is on only one message, belongs to the same gNB.
"""

import logging
import re
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from ranwatch import limits
from ranwatch.actions import now_ms
from ranwatch.codecs.wire import Decoder
from ranwatch.worker.routing.envelopes import sent_ms
from ranwatch.worker.routing.route_log import RouteLog
from ranwatch.worker.routing.routes import Naming

log = logging.getLogger(__name__)

_LARGEST_PCI = 1007
_MOST_KEYS = 8  # for one gNB. Where there are more, the keys are not names of gNBs.
_WAIT_MS = 2_500  # for each gNB's next reports
_RANDOM_KEY = re.compile(rb"[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}", re.IGNORECASE)  # a UUID


class _Reports(NamedTuple):
    """What one key has sent for a PCI."""

    ts: np.ndarray
    sent_ms: np.ndarray
    ues: list[str | None]
    kpis: np.ndarray  # (KPIs,) which of them it has reported


class Gnbs:
    def __init__(
        self,
        route_log: RouteLog,
        decoder: Decoder,
        sample: Callable[[set[int], set[bytes], int, bool], list[Message]],
    ) -> None:
        """`sample` reads some partitions' messages with some keys: after a time, or before it."""
        self._route_log, self._decoder, self._sample = route_log, decoder, sample

    def name(self, pci: str, ue: str | None, message: Message, is_heartbeat: bool) -> str:
        """The first gNB keeps the bare PCI, and each other one gets its key in front."""
        key, partition = message.key() or b"", message.partition() or 0
        while key not in (known := self._route_log.routes.namings.get(pci, {})):
            rivals = [naming for naming in known.values() if naming.cell == pci]
            is_full = len(rivals) >= _MOST_KEYS or len(known) >= limits.CELLS
            # Heartbeats may have a key of their own, so an idle gNB is named once it has UEs.
            if is_full or is_heartbeat or not _may_name_gnb(key, pci, ue):
                return pci
            name = pci
            if rivals and self._is_another(pci, message, rivals):
                name = f"{_text(key)}/{pci}"
                log.info("Another gNB also has PCI %s. Its cell is named %r.", pci, name)
            self._route_log.add([Naming(pci, key, name, partition, len(known))])
        return known[key].cell

    def _is_another(self, pci: str, message: Message, rivals: list[Naming]) -> bool:
        time.sleep(max(sent_ms(message) + _WAIT_MS - now_ms(), 0) / 1000)
        partitions = {message.partition() or 0, *(rival.partition for rival in rivals)}
        key, sample = message.key() or b"", []
        keys = {key, *(rival.key for rival in rivals)}
        for is_before in (False, True):  # a slow feed has only its last reports to compare
            sample += self._sample(partitions, keys, sent_ms(message), is_before)
            if any(_are_two_gnbs(sample, self._decoder, pci, (key, it.key)) for it in rivals):
                return True
        return False


def is_pci(cell: str) -> bool:
    return cell.isdecimal() and len(cell) <= 4 and int(cell) <= _LARGEST_PCI


def _may_name_gnb(key: bytes, pci: str, ue: str | None) -> bool:
    if not key or len(key) > limits.ID_LENGTH // 4 or _RANDOM_KEY.fullmatch(key):
        return False
    # A short UE id such as 1 may be in a gNB's name by chance.
    names_ue = ue and (
        ue == re.split("[/:|]", _text(key))[-1] or (len(ue) > 3 and ue in _text(key))
    )
    return key != pci.encode() and not names_ue


def _are_two_gnbs(
    sample: list[Message], decoder: Decoder, pci: str, keys: tuple[bytes, bytes]
) -> bool:
    one, other = (_reports([m for m in sample if m.key() == key], decoder, pci) for key in keys)
    if not (len(one.ts) and len(other.ts)):
        return False
    is_other_idle = not other.kpis.any()
    if not (is_other_idle or (one.kpis & other.kpis).any()):  # two collectors share the KPIs
        return False
    if set(zip(one.ues, one.ts.tolist(), strict=True)) & set(
        zip(other.ues, other.ts.tolist(), strict=True)
    ):
        return True
    if not (np.ptp(one.ts) and np.ptp(other.ts)):
        return False
    return _overlap(one.ts, other.ts) or _overlap(one.sent_ms, other.sent_ms)


def _reports(messages: list[Message], decoder: Decoder, pci: str) -> _Reports:
    decoded = decoder.decode(list(map(Message.value, messages)))
    rows = np.flatnonzero([cell == pci for cell in decoded.records.cell])
    records = decoded.records[rows]
    sent = np.array(list(map(sent_ms, messages)))[decoded.message[rows]]
    return _Reports(records.ts, sent, records.ue, np.isfinite(records.values).any(axis=0))


def _overlap(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(one.max() > other.min() and other.max() > one.min())


def _text(key: bytes) -> str:
    return key.decode(errors="backslashreplace")
