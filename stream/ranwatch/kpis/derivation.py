"""Chooses the signals for a set of KPIs, from the catalogue and from a sample of their values."""

import re
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher
from typing import Any

import numpy as np
from msgspec.structs import replace

from ranwatch.kpis.catalogue import CatalogueEntry, direction, words
from ranwatch.kpis.signals import MODELS, UES, WITH_TRAFFIC, Signal, Zero

_LOAD_FALL = 1 / 3  # a cell's load must fall by this share at least
_FEWEST_UES_GONE = 3
_FEW_ATTEMPTS = 5  # added to the attempts, so that one failure of one is not 100%
_TRIES_PER_USER = 10.0  # in a period, for each user that is connected on average
_UNKNOWN_CHANGE = 0.25  # of the range in training: material for a KPI whose unit is not known
_OFTEN = 0.002  # of the records
_SURGE = 2  # times the highest usual load
_RATIO = re.compile(r"rat(e|io)|p(er)?c(en)?t|bler|\b[a-z]{0,4}[sdc]r\b|\b(ber|per|fer|plr)\b")
_COUNT = re.compile(r"nack|nok|count|\bn(um|of)\b")
_OF_PACKETS = re.compile(r"packet|pkt|\b(pdcp|[sp]du|rtp|gtp|plr|pdr)\b")
_ROLE_WORDS = re.compile(
    r"succ[a-z]*|att(empts?)?|fail[a-z]*|nok|ok|n?ack|err(or)?s?|retx|retr[a-z]+|drop[a-z]*|"
    r"rounds| "
)


def derive(
    entries: Mapping[str, CatalogueEntry],
    rows: np.ndarray,
    units: Mapping[str, str],
    models: str,
    counters: Collection[str] = (),
) -> list[Signal]:
    """One signal for each KPI, in their order, then those of two KPIs, of the UEs and the models.

    `rows` is (n, KPIs), with NaN where missing. `models` tells these models from any others.
    """
    sample = _SignalChooser(entries, rows, units, counters)
    signals = [sample.own_signal(name) for name in entries]
    signals += [signal for name in entries for signal in sample.relations(name)]
    unknown = [entry.kind == "unknown" and entry.pages for entry in entries.values()]
    return [
        *signals,
        *sample.share_with_traffic(),
        Signal(
            name=UES,
            kind="load",
            worse="low",
            form="ues",
            root=2,
            material=_FEWEST_UES_GONE,
            relative=_LOAD_FALL,
        ),
        # The models cannot tell better from worse, so they decide only where the names do not.
        Signal(
            name=f"{MODELS} {models}",
            kind="unknown",
            worse="high",
            form="models",
            relative=1.0,
            pages=bool(np.mean(unknown) > 0.5),
        ),
    ]


class _SignalChooser:
    def __init__(
        self,
        entries: Mapping[str, CatalogueEntry],
        rows: np.ndarray,
        units: Mapping[str, str],
        counters: Collection[str],
    ) -> None:
        self._entries, self._units, self._counters = entries, units, counters
        self._columns = dict(zip(entries, rows.T, strict=True))

    def own_signal(self, name: str) -> Signal:
        entry, values = self._entries[name], self._present(name)
        traffic = self._partner(name, "rate", "packets", "resources")
        signal = Signal(
            name=name,
            kind=entry.kind,
            worse="high" if entry.kind in ("noise", "errors", "delay") else "low",
            kpi=name,
            root=4 if entry.skewed and values.min() >= 0 else 1,
            material=self._material(name),
            relative=entry.relative,
            pages=entry.pages,
            zero=self._zero(name, traffic),
            traffic=traffic,
            none=entry.none,
        )
        changes: dict[str, Any] = {}
        if entry.kind == "load":
            changes = {"root": 4, "relative": _LOAD_FALL, "traffic": None}
            changes["material"] = signal.material if entry.material else 0.0
            if entry.role in ("rate", "packets", "resources"):
                changes["surge"] = _SURGE * float(np.quantile(values, 0.999))
        elif entry.kind == "errors":
            changes = self._errors(name)
        elif entry.kind == "success":
            changes = self._success(name)
        elif entry.kind == "unknown":
            changes = {"worse": "either", "root": _root_for(values)}
        elif entry.role == "path loss":
            changes = {"worse": "high"}
        return replace(signal, **changes)

    def relations(self, name: str) -> list[Signal]:
        """The signals that relate this KPI to another."""
        entry, found = self._entries[name], []

        def add(other: str, sign: str, **fields: Any) -> None:
            own = self.own_signal(name)
            fields |= {"kpi": name, "other": other, "zero": own.zero, "traffic": own.traffic}
            found.append(Signal(name=f"{name} {sign} {other}", **fields))

        if entry.role == "sinr" and (rsrp := self._partner(name, "rsrp")):
            # Noise and interference, which do not depend on where the UE is.
            if not (self._is_normalised(name) or self._is_normalised(rsrp)):
                add(
                    rsrp, "-", kind="noise", worse="low", form="difference", material=entry.material
                )
        elif entry.kind == "delay" and (load := self._partner(name, "resources", "rate")):
            # A UE with little traffic has no queue of its own: its delay is the network's.
            light = {"form": "light_load", "constant": self._usual(load), "root": 4}
            add(load, "at light", kind="delay", worse="high", relative=1.0, **light)
        elif entry.role == "rate":
            for role in ("resources", "target"):
                if (other := self._partner(name, role)) and self._is_one_link(name, other):
                    # A small packet fills a PRB badly, so light traffic says nothing.
                    least = self._usual(other) / 2
                    ratio = {"form": "per", "constant": least, "root": 4, "relative": 0.5}
                    add(other, "/", kind="quality", worse="low", **ratio)
        elif entry.role == "buffer" and (rate := self._partner(name, "rate")):
            # The time that the queue needs to drain.
            least = self._usual(rate)
            full = float(np.quantile(self._present(name), 0.999)) or np.inf
            if np.isfinite(full):
                ratio = {
                    "form": "share",
                    "constant": least,
                    "root": 4,
                    "material": full / least / 2,
                }
                add(rate, "/", kind="delay", worse="high", relative=1.0, **ratio)
        return found

    def share_with_traffic(self) -> list[Signal]:
        """The share of a cell's UEs with traffic. It varies far less than the total load does."""
        for role in ("resources", "rate", "packets"):
            if names := [name for name, entry in self._entries.items() if entry.role == role]:
                name = max(names, key=lambda name: np.mean(self._present(name) > 0))
                share = Signal(name=WITH_TRAFFIC, kind="load", worse="low", form="in_use")
                return [replace(share, kpi=name, relative=0.75)]
        return []

    def _is_one_link(self, rate: str, other: str) -> bool:
        """PRBs of no stated link may be those of the other link's traffic."""
        links = {direction(name) for name, entry in self._entries.items() if entry.role == "rate"}
        return direction(rate) == direction(other) or len(links) == 1

    def _errors(self, name: str) -> dict[str, Any]:
        entry, values = self._entries[name], self._present(name)
        if (
            self._is_normalised(name)
            and _COUNT.search(words(name))
            and not self._is_named_ratio(name)
        ):
            # A count that was scaled to the range 0 to 1 has no unit to say what matters.
            return {"root": 2, "material": 0.001 * float(values.max()), "relative": 2.0}
        if self._is_ratio(name):
            rate = {"root": 2, "material": entry.material * self._whole(name), "relative": 1.0}
            return rate | self._few_failures(name)
        attempts = self._partner(name, "attempts", same_subject=True)
        if attempts is None and entry.role == "errors":
            attempts = self._partner(name, "packets")
        if attempts:
            acknowledged = re.search(r"\b(ok|ack)\b", words(attempts))
            form = "share_of_both" if acknowledged else "share"
            share = {"form": form, "other": attempts, "constant": _FEW_ATTEMPTS, "relative": 1.0}
            return {"root": 2, "material": entry.material, "spared": _spared(entry), **share}
        if self._has_rate(name):  # the count only adds the load to what the rate says
            return {"kind": "load", "pages": False}
        return {"root": 2, "material": max(3.0, float(np.quantile(values, 0.99))), "relative": 2.0}

    def _success(self, name: str) -> dict[str, Any]:
        entry, values = self._entries[name], self._present(name)
        failures: dict[str, Any] = {"worse": "high", "root": 2, "relative": 1.0}
        if entry.role == "availability" or self._is_ratio(name):
            in_seconds = np.median(values) > 110  # of service
            whole = float(np.quantile(values, 0.9)) if in_seconds else self._whole(name)
            if entry.role == "availability":
                failures["is_availability"] = True
            else:
                failures |= self._few_failures(name)
            material = entry.material * whole
            return failures | {"form": "shortfall", "constant": whole, "material": material}
        if attempts := self._partner(name, "attempts", same_subject=True):
            share = {"form": "failed_share", "other": attempts, "constant": _FEW_ATTEMPTS}
            return (
                failures
                | share
                | {"material": entry.material, "zero": "measured", "spared": _spared(entry)}
            )
        # Successes with no attempts to compare them with follow the load.
        return {"kind": "load", "root": 4, "material": 0.0, "relative": _LOAD_FALL}

    def _few_failures(self, name: str) -> dict[str, Any]:
        """For a rate: the KPI that counts its attempts, or an estimate of their number."""
        spared = _spared(self._entries[name]) * self._whole(name)
        attempts = self._partner(name, "attempts", same_subject=True)
        if not attempts and _OF_PACKETS.search(words(name)):
            return {}  # each call has thousands of packets
        if attempts := attempts or self._partner(name, "attempts"):
            return {"tries": (attempts, 1.0), "spared": spared}
        users = self._partner(name, "users")
        return {"tries": (users, _TRIES_PER_USER), "spared": spared} if users else {}

    def _material(self, name: str) -> float:
        entry, values = self._entries[name], self._present(name)
        if entry.material or entry.relative:
            return entry.material / (entry.span if self._is_normalised(name) else 1)
        low, high = np.quantile(values, [0.001, 0.999])
        return float(_UNKNOWN_CHANGE * (high - low or np.ptp(values) or abs(high) or 1))

    def _zero(self, name: str, traffic: str | None) -> Zero:
        entry, values = self._entries[name], self._columns[name]
        if entry.kind == "errors":
            return "idle_without_traffic" if traffic else "measured"
        if not entry.idle:
            return "measured"
        if traffic is None:
            # A success rate or a throughput of zero is a fault, unless healthy cells report it too.
            is_rate = entry.kind == "success" or (entry.kind == "quality" and entry.skewed)
            is_usual = not is_rate or np.mean(values == 0) > _OFTEN
            return "idle" if is_usual else "measured"
        with_traffic = values[self._columns[traffic] > 0]
        is_usual = not len(with_traffic) or np.mean(with_traffic == 0) > _OFTEN
        return "idle" if is_usual or entry.kind in ("coverage", "noise") else "idle_without_traffic"

    def _partner(self, name: str, *roles: str, same_subject: bool = False) -> str | None:
        """The KPI about the same link with the first of these roles, and the nearest name."""
        for role in roles:
            found = [
                other
                for other, entry in self._entries.items()
                if entry.role == role
                and other != name
                and _may_share_link(name, other)
                and (not same_subject or _subject(other) == _subject(name))
                and self._present(other).any()
            ]
            if found:
                return max(found, key=lambda other: SequenceMatcher(None, name, other).ratio())
        return None

    def _present(self, name: str) -> np.ndarray:
        values = self._columns[name][~np.isnan(self._columns[name])]
        return values if len(values) else np.zeros(1)

    def _usual(self, name: str) -> float:
        values = self._present(name)
        return float(np.median(np.abs(values[values != 0])))

    def _is_normalised(self, name: str) -> bool:
        values = self._present(name)
        low, high = np.quantile(values, [0.001, 0.999], method="nearest")
        return bool(low >= 0 and high <= 1 and (values % 1).any() and name not in self._counters)

    def _is_ratio(self, name: str) -> bool:
        values = self._present(name)
        if name in self._counters:
            return False
        is_fraction = values.max() <= 100 and (values % 1).any()
        return bool(self._is_named_ratio(name) or (is_fraction and not self._has_attempts(name)))

    def _is_named_ratio(self, name: str) -> bool:
        return self._units.get(name) in ("%", "percent") or bool(_RATIO.search(words(name)))

    def _has_rate(self, name: str) -> bool:
        """Whether the same errors, on the same link, are also given as a rate."""
        return any(
            entry == self._entries[name] and _may_share_link(name, other) and self._is_ratio(other)
            for other, entry in self._entries.items()
        )

    def _has_attempts(self, name: str) -> bool:
        return self._partner(name, "attempts", same_subject=True) is not None

    def _whole(self, name: str) -> float:
        """What stands for 100%. A rate of errors may be zero nearly always."""
        values = self._present(name)
        is_above_one = values.any() and np.quantile(values[values != 0], 0.9) > 1.5
        return 100.0 if is_above_one or self._units.get(name) in ("%", "percent") else 1.0


def _may_share_link(name: str, other: str) -> bool:
    links = {direction(name), direction(other)}
    return len(links) == 1 or None in links


def _spared(entry: CatalogueEntry) -> float:
    """One or two dropped calls are chance. Block errors are many, and are averaged instead."""
    return 2.0 if entry.material < 0.1 and entry.role != "unavailability" else 0.0


def _root_for(values: np.ndarray) -> int:
    """The root that makes values that are never negative the least skewed."""
    if values.min() < 0 or not np.ptp(values):
        return 1
    centred = {root: (values / values.max()) ** (1 / root) for root in (1, 2, 4)}
    return min(centred, key=lambda root: abs(_skewness(centred[root])) + 0.1 * root)


def _skewness(values: np.ndarray) -> float:
    return float(np.mean((values - values.mean()) ** 3) / values.std() ** 3)


def _subject(name: str) -> str:
    """What `RRC.ConnEstabSucc` and `RRC.ConnEstabAtt` share."""
    return _ROLE_WORDS.sub("", words(name))
