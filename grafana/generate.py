"""Writes the dashboards and the alert rules: `python -m grafana.generate`."""

import argparse
import json
from dataclasses import fields
from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana import alerts
from grafana.boards.cell import cell
from grafana.boards.network import network
from grafana.boards.pipeline import pipeline
from grafana.site import DEFAULT, Site

HERE = Path(__file__).parent


def files(site: Site = DEFAULT, folder: Path = HERE) -> dict[Path, str]:
    rules = json.dumps({"groups": [{"name": "ranwatch", "rules": alerts.RULES}]})
    text = yaml.dump(json.loads(site.localized(rules)), sort_keys=False, width=98)
    note = "# Written by `make generate` from grafana/alerts.py.\n"
    texts = {folder / "prometheus" / "alerts.yml": note + text}
    for board in network, cell, pipeline:
        text = json.dumps(board().build(), cls=JSONEncoder, indent=1, sort_keys=True)
        texts[folder / "dashboards" / f"{board.__name__}.json"] = site.localized(text) + "\n"
    return texts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    for it in fields(Site):
        parser.add_argument(f"--{it.name.replace('_', '-')}", default=it.default, **it.metadata)
    parser.add_argument("--out", type=Path, default=HERE, help="the folder to write to")
    options = vars(parser.parse_args())
    folder = options.pop("out")
    try:
        site = Site(**options)
    except ValueError as error:
        parser.error(str(error))
    for path, text in files(site, folder).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    main()
