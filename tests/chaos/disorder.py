"""A feed whose cells are keyless, late or split, and what must hold of its output.

The order in which such records meet depends on timing, so their scores need not be a file's.
"""

from collections import Counter
from random import Random

import numpy as np
from confluent_kafka import Producer

from ranwatch.codecs.json_output import encode_records
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.sender import PRODUCER_CONFIG
from ranwatch.simulator import KPIS
from tests.chaos.feed import CELLS, TURN_SECONDS
from tests.worker.comparison import Differences, differences, event_key, result_key, summary_key
from tests.worker.rig import is_outage, traffic

KEYLESS = {"c1", "c2", "c3"}
TWO_PARTITIONERS = {"c4"}
LATE = {"c2", "c5"}  # two producers share each UE, and flush each second
SPLIT = {"c3", "c6"}


def in_disorder(rig, seed, stop):
    config = client_config(rig.kafka) | PRODUCER_CONFIG | {"message.timeout.ms": 0}
    producer, random = Producer(config), Random(seed)
    for records in traffic(10**5, cells=CELLS, ues=2, seed=seed):
        rig.note(records)
        is_late = np.isin(records.cell, list(LATE)) & (records.ts // 20 % 2 == 1)
        split = np.flatnonzero(np.isin(records.cell, list(SPLIT)))
        second_parts = records[split]
        records.values[split, 6:] = second_parts.values[:, :6] = np.nan
        for part in (
            records[np.flatnonzero(~is_late)],
            records[np.flatnonzero(is_late)],
            second_parts,
        ):
            for cell, value in zip(part.cell, encode_records(part, KPIS), strict=True):
                key = None if cell in KEYLESS else cell
                choices = {None: range(rig.kafka.partitions)} | dict.fromkeys(
                    TWO_PARTITIONERS, (0, 1)
                )
                producer.produce(rig.kafka.topic, value, key, random.choice(choices.get(key, [-1])))
        producer.flush()
        if stop.wait(TURN_SECONDS):
            return


def compare(rig):
    """Each record has one result, each fault pages once, and every repeat equals its first copy."""
    results, events, summaries = map(list, rig.scored())
    last = {result["cell"]: result["ts"] for result in results}
    published = [
        e for e in rig.read("incidents") if not is_outage(e) or e["since"] <= last[e["cell"]]
    ]
    found = _against_first_copies(published, published, event_key)
    expected, paged = (_pages({event_key(e): e for e in it}.values()) for it in (events, published))
    lost, extra = list(expected - paged), list(paged - expected)
    return (
        _against_first_copies(results, rig.read("scores"), result_key),
        Differences(found.expected, found.repeated, lost, found.wrong + extra),
        _against_first_copies(summaries, rig.read("cells"), summary_key),
    )


def _against_first_copies(expected, published, key):
    first = {key(message): message for message in reversed(published)}
    return differences([first.get(key(it), it) for it in expected], published, key)


def _pages(events):
    """A cell's openings and closings, by the ten seconds that hold one fault of `traffic`."""
    return Counter((e["cell"], e["event"], e["since"] // 10_000) for e in events if not e["ue"])
