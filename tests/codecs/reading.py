"""What the tests of captures share: a small table, and a capture as plain rows."""

from ranwatch.capture import open_capture
from ranwatch.settings import CaptureSettings

T0 = 1_782_387_776_000  # 2026-06-25 11:42:56 UTC
CLEAN = f"""ts,cell,ue,sinr,rate,bler
{T0},c1,17921,18.5,1234.5,12
{T0},c1,17922,-3.25,80,0
{T0 + 250},c1,17921,,2000000,0.5
{T0 + 250},c1,17922,7,0.125,100
"""
ROWS = [
    (T0, "c1", "17921", {"sinr": 18.5, "rate": 1234.5, "bler": 12}),
    (T0, "c1", "17922", {"sinr": -3.25, "rate": 80, "bler": 0}),
    (T0 + 250, "c1", "17921", {"sinr": None, "rate": 2e6, "bler": 0.5}),
    (T0 + 250, "c1", "17922", {"sinr": 7, "rate": 0.125, "bler": 100}),
]


def opened(folder, *contents, manifest=None, label=None, **flags):
    """A capture of one file for each of `contents`, named a.csv, b.csv and so on."""
    paths = [folder / f"{letter}.csv" for letter, _ in zip("abcdefgh", contents, strict=False)]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_capture(paths, CaptureSettings(**flags), manifest=manifest, label=label)


def rows(capture, size=16384):
    """(ts, cell, ue, KPIs) with None for a missing value, and for the KPIs of a heartbeat."""
    found = []
    for it in capture.batches(size):
        values = [
            [None if value != value else value for value in row] for row in it.values.tolist()
        ]
        kpis = [dict(zip(capture.kpis, row, strict=True)) for row in values]
        kpis = [None if beat else row for beat, row in zip(it.heartbeat, kpis, strict=True)]
        found += zip(it.ts.tolist(), it.cell, it.ue, kpis, strict=True)
    return found
