"""Turns a link's data into records, with the site in each cell's name."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from ranwatch import limits
from ranwatch.codecs.splitter import Splitter
from ranwatch.codecs.wire import Decoder
from ranwatch.records import Records
from ranwatch.tools.bridge.kpi_batches import batches_by_kpis
from ranwatch.tools.bridge.links import LinkData, site_of

log = logging.getLogger(__name__)

_MOST_UNFINISHED = 64  # senders with half an object; each may hold a message's worth
_DECODER = msgspec.json.Decoder(dict)


class Translator:
    def __init__(self, site: str | None, dropped: Counter[str]) -> None:
        self._site, self._dropped = site, dropped
        self._unfinished: dict[tuple[str, int], Splitter] = {}
        self._cells: dict[str, dict[str, None]] = {}  # by site, those heard of so far
        self._decoder = Decoder([])
        self._sites: dict[str, str] = {}
        self.ignored = 0  # messages about the gNB's other layers

    def records(self, heard: list[LinkData]) -> Iterator[tuple[Sequence[str], Records]]:
        """Batches of records with the same KPIs. Reading the messages together is much cheaper."""
        senders: list[tuple[str, bool]] = []
        found = []
        for host, port, data in heard:
            if host not in self._sites and len(self._sites) >= limits.CELLS:
                self._drop("too_many_senders", f"the limit is {limits.CELLS:,} senders")
                continue
            site = self._sites.get(host) or self._sites.setdefault(
                host, self._site or site_of(host)
            )
            for message in self._messages((host, port), data):
                if not isinstance(message, dict):
                    self._drop("bad_syntax", "it is not valid JSON")
                    continue
                # Up to 25.04 an empty cell does not give its PCI, so only its time is read here.
                is_empty = message.get("ue_list") == [] and not _names_its_cell(message)
                about = {"timestamp": message.get("timestamp"), "cell": site}
                senders.append((site, is_empty))
                found.append(about if is_empty else message)
        tables, refusals, ignored = self._decoder.tables(found)
        self.ignored += ignored
        for refusal in refusals:
            self._drop(refusal.cause, refusal.detail)
        for kpis, records, message in batches_by_kpis(tables):
            yield kpis, self._named(records, message, senders)

    def _messages(self, sender: tuple[str, int], data: bytes) -> list[Any]:
        """An object may be split over datagrams, and a datagram may hold several."""
        splitter = self._unfinished.pop(sender, None)
        try:
            whole = _DECODER.decode(data)
            if not splitter:
                return [whole]
            if "timestamp" in whole:  # so the end of the one before was lost
                return [None, whole]
        except (ValueError, RecursionError):
            pass
        splitter = splitter or Splitter()
        found: list[Any] = [message for _, message in splitter.feed(data.decode(errors="replace"))]
        if splitter.rest.strip():
            self._unfinished[sender] = splitter
            if len(self._unfinished) > _MOST_UNFINISHED:
                del self._unfinished[next(iter(self._unfinished))]
                found.append(None)
        return found

    def _named(
        self, records: Records, message: np.ndarray, senders: list[tuple[str, bool]]
    ) -> Records:
        """Gives each cell its full name, and adds the heartbeats that the messages imply."""
        rows: list[int] = []  # where each record comes from; a heartbeat takes only the time
        cells: list[str] = []
        beats: list[int] = []
        positions, starts = (it.tolist() for it in np.unique(message, return_index=True))
        for position, start, end in zip(
            positions, starts, [*starts[1:], len(message)], strict=True
        ):
            site, is_empty = senders[position]
            known = self._cells.setdefault(site, {})
            if is_empty:
                # Every cell that the gNB is known to have is alive. Before any is known, the site
                # stands for them.
                if not known:
                    known[site] = None
                alive = list(known)
            else:
                sent = records.cell[start:end]
                names = {cell: self._name(site, cell) for cell in dict.fromkeys(sent)}
                cells += map(names.__getitem__, sent)
                rows += range(start, end)
                alive = [site] if site in known else []  # once begun it must go on, or look dead
            beats += range(len(rows), len(rows) + len(alive))
            rows += [start] * len(alive)
            cells += alive
        if beats:
            records = records[np.array(rows)]
            records.values[beats], records.heartbeat[beats] = np.nan, True
            for row in beats:
                records.ue[row] = None
        return replace(records, cell=cells)

    def _name(self, site: str, cell: str) -> str:
        name, known = f"{site}/{cell}", self._cells[site]
        if name not in known and len(known) < limits.CELLS:
            known[name] = None
            log.info("First report from cell %r", name)
        return name

    def finish(self) -> None:
        for _ in self._unfinished:
            self._drop("bad_syntax", "an object was cut short")

    def _drop(self, cause: str, why: str) -> None:
        if not self._dropped[cause]:
            log.warning("Dropped a message (%s): %r. Further ones are only counted.", cause, why)
        self._dropped[cause] += 1


def _names_its_cell(message: dict[str, Any]) -> bool:
    metrics = message.get("cell_metrics")
    return isinstance(metrics, dict) and metrics.get("pci") is not None
