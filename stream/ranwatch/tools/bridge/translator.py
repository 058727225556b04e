"""From what a link hears to reports, with the site in each cell's name."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from ranwatch import limits
from ranwatch.codecs.splitter import Splitter
from ranwatch.codecs.wire import Decoder, Report
from ranwatch.tools.bridge.links import Heard, site_of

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

    def reports(self, heard: list[Heard]) -> Iterator[list[Report]]:
        """Those of each message in turn. The messages are read together, which is much cheaper."""
        senders: list[tuple[str, bool]] = []
        found = []
        for host, port, data in heard:
            if host not in self._sites and len(self._sites) >= limits.CELLS:
                self._drop("too_many_senders", f"the limit is {limits.CELLS:,}")
                continue
            site = self._sites.get(host) or self._sites.setdefault(
                host, self._site or site_of(host)
            )
            for message in self._messages((host, port), data):
                if not isinstance(message, dict):
                    self._drop("bad_syntax", "not valid JSON")
                    continue
                # Up to 25.04 an empty cell does not give its PCI, so only its time is read here.
                is_empty = message.get("ue_list") == [] and not _names_its_cell(message)
                about = {"timestamp": message.get("timestamp"), "cell": site}
                senders.append((site, is_empty))
                found.append(about if is_empty else message)
        by_message, refusals, _ = self._decoder.reports(found)
        for refusal in refusals:
            self._drop(refusal.cause, refusal.detail)
        refused = {refusal.message for refusal in refusals}
        for position, its_reports in enumerate(by_message):
            if its_reports or position not in refused:
                yield self._named(*senders[position], its_reports)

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

    def _named(self, site: str, is_empty: bool, found: list[Report]) -> list[Report]:
        cells = self._cells.setdefault(site, {})
        if is_empty:
            # Every cell that the gNB is known to have is alive. Before any is known, the site
            # stands for them.
            if not cells:
                cells[site] = None
            return [Report(found[0].ts, cell) for cell in cells]
        for report in found:
            report.cell = f"{site}/{report.cell}"
            if report.cell not in cells and len(cells) < limits.CELLS:
                cells[report.cell] = None
                log.info("First report from cell %r", report.cell)
        if found and site in cells:  # once begun it must go on, or it would look dead
            found.append(Report(found[0].ts, site))
        self.ignored += not found
        return found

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
