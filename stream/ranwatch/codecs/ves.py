"""VES `perf3gpp` events: the 3GPP performance counters that O-RAN's SMO puts on Kafka."""

from typing import Any

from ranwatch.codecs.names import DECLARED

Row = dict[str, Any]

KEYS = {"event", "eventList", "commonEventHeader"}


def is_event(message: Row) -> bool:
    event = message.get("event", message)
    is_one = isinstance(event, dict) and "commonEventHeader" in event
    return is_one or isinstance(message.get("eventList"), list)


def rows(message: Row) -> list[Row]:
    """One for each measured object, with all its counters. Other domains give none."""
    found = []
    for event in message.get("eventList", [message.get("event", message)]):
        header = event["commonEventHeader"]
        body = event.get("stndDefinedFields", {}).get("data", event)
        if fields := body.get("event", body).get("perf3gppFields"):
            found += _objects(header, fields["measDataCollection"])
    return found


def _objects(header: Row, collection: Row) -> list[Row]:
    # The end of the period. ONAP's PM mapper writes milliseconds here, so the size gives the unit.
    ts = header.get("lastEpochMicrosec") or header.get("startEpochMicrosec")
    source = (header.get("sourceName") or "").strip()
    entity = (collection.get("measuredEntityDn") or "").strip()
    objects: dict[str, Row] = {}
    for group in collection.get("measInfoList", ()):
        types = group.get("measTypes", {})
        counters = dict(
            enumerate(types.get("sMeasTypesList") or types.get("iMeasTypesList", ()), 1)
        )
        for measured in group["measValuesList"]:
            # An id such as NRCellDU=1 is unique only within its node.
            cell = str(measured.get("measObjInstId", "")).strip()
            for owner in (entity, source):
                if owner and f"={owner}," not in f"={cell},".replace("/", ","):
                    cell = f"{owner}/{cell}".removesuffix("/")
            row = objects.setdefault(cell, {"ts": ts, "cell": cell})
            suspect = str(measured.get("suspectFlag")).lower() == "true"
            for position, result in enumerate(measured["measResults"], 1):
                name = result.get("sMeasType") or result.get("iMeasType")
                name = name or counters[int(result.get("p", position))]
                value = result.get("sValue", result.get("iValue", result.get("rValue")))
                row[f"{DECLARED}{name}"] = None if suspect else value
    return list(objects.values())
