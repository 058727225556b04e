"""Writes the dashboards and the alert rules: `python -m grafana.generate`."""

import json
from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana import alerts, boards

HERE = Path(__file__).parent


def files() -> dict[Path, str]:
    rules = {"groups": [{"name": "ranwatch", "rules": alerts.RULES}]}
    note = "# Written by `make generate` from grafana/alerts.py.\n"
    texts = {HERE / "prometheus" / "alerts.yml": note + yaml.dump(rules, sort_keys=False, width=98)}
    for board in boards.network, boards.cell, boards.pipeline:
        text = json.dumps(board().build(), cls=JSONEncoder, indent=1, sort_keys=True)
        texts[HERE / "dashboards" / f"{board.__name__}.json"] = text + "\n"
    return texts


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
