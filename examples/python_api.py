"""Train on one capture, score a data frame, and feed a live detector.

python examples/python_api.py normal.csv today.csv model/
"""

import sys

import pandas as pd

import ranwatch

normal, today, folder = sys.argv[1:]

ranwatch.train(ranwatch.read_capture(normal), folder)
bundle = ranwatch.load_bundle(folder)

frame = pd.read_csv(today, dtype={"ue": str, "fault": str})
scored = ranwatch.score(frame, bundle)
print(frame.assign(**scored.columns).groupby("cell")["anomaly"].mean())

detector = ranwatch.Detector(bundle)
for _, reports in frame.groupby(frame["ts"] // 100):  # as they would arrive, 100 ms at a time
    update = detector.feed(
        {
            "ts": row["ts"],
            "cell": row["cell"],
            "ue": row["ue"],
            "kpis": {kpi: row[kpi] for kpi in bundle.manifest.kpis},
        }
        for row in reports.to_dict("records")
    )
    for incident in update.incidents:
        print(incident.event, incident.cell, incident.ue or "(whole cell)", incident.kpis[0])
