"""Writes the reference pages and the topics' JSON Schemas from the code: `make generate`."""

import inspect
import json
import sys
from collections.abc import Iterable
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from ranwatch.actions import Action
from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.cli import COMMANDS
from ranwatch.engine.pipeline import Engine
from ranwatch.events import Blame, CellSummary, DeadLetter, Excerpt, Incident, KpiSummary, Result
from ranwatch.guidance import GUIDANCE
from ranwatch.kafka.properties import ALLOWED, is_secret
from ranwatch.kafka.topics import topic_configs
from ranwatch.metrics.exporter import Metrics
from ranwatch.settings import KafkaSettings
from ranwatch.simulator import Simulation, SimulationSettings
from ranwatch.tools.retrain.metrics import RetrainMetrics
from ranwatch.tools.retrain.schedule import Attempt
from ranwatch.worker.first_bundle import WaitingMetrics

DOCS = Path(__file__).parent
NOTICE = "<!-- Generated from the code by `make generate`. -->"
TOPICS = {
    "scores": Result,
    "incidents": Incident,
    "cells": CellSummary,
    "dead-letter": DeadLetter,
    "control": Action,
}
HOUR_MS = 3_600_000


def generated() -> dict[Path, str]:
    pages = {"settings": settings_page(), "topics": topics_page(), "metrics": metrics_page()}
    pages["kafka-properties"] = properties_page()
    pages["causes"] = causes_page()
    files = {DOCS / "reference" / f"{name}.md": page for name, page in pages.items()}
    for topic, message in TOPICS.items():
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        text = json.dumps(schema | msgspec.json.schema(message), indent=2) + "\n"
        files[DOCS / "schemas" / f"{topic}.json"] = text
    return files


def settings_page() -> str:
    parts = [
        "# Commands and settings",
        "Each flag is also a variable: `--metrics-port` is `RANWATCH_METRICS_PORT`. The flag wins.",
        "`ranwatch --version` shows the version.",
    ]
    groups: dict[str, Any] = {}
    for name in COMMANDS:
        command = getattr(import_module(f"ranwatch.cli.{name}"), name)
        parameters = inspect.signature(command).parameters.values()
        shared = {
            p.annotation.__doc__: p.annotation for p in parameters if is_dataclass(p.annotation)
        }
        groups |= shared
        parts += [f"## ranwatch {name}", inspect.getdoc(command) or ""]
        if own := [p for p in parameters if not is_dataclass(p.annotation)]:
            parts.append(_options(own))
        if shared:
            links = [f"[{title}](#{title.lower().replace(' ', '-')})" for title in shared]
            parts.append(f"It takes these groups of settings: {', '.join(links)}.")
    for title, group in groups.items():
        parts += [f"## {title}", _options(inspect.signature(group).parameters.values())]
    return _page(parts)


def _options(parameters: Iterable[inspect.Parameter]) -> str:
    rows = []
    for parameter in parameters:
        kind, info = get_args(parameter.annotation)[:2]
        name, default = f"--{parameter.name.rstrip('_').replace('_', '-')}", parameter.default
        if type(info).__name__ == "ArgumentInfo":
            name = info.metavar or parameter.name.upper()
        elif default is True:
            name, default = f"--no-{name[2:]}", None
        text = info.help or ""
        if get_origin(kind) is Literal:
            text += f" One of {', '.join(f'`{choice}`' for choice in get_args(kind))}."
        unset = default is None or default is False or default == ""
        shown = "required" if default is parameter.empty else "" if unset else f"`{default}`"
        rows.append((f"`{name}`", shown, text))
    return _table(("setting", "default", "meaning"), rows)


def properties_page() -> str:
    rows = [
        (purpose, ", ".join(f"`{name}`" + " (secret)" * is_secret(name) for name in names))
        for purpose, names in ALLOWED.items()
    ]
    return _page(
        [
            "# Kafka client properties",
            "`--kafka-config` and `--kafka-property` accept these librdkafka properties and their "
            "aliases, and refuse all others. A secret is accepted only in the file. "
            "[Managed Kafka](../operating.md#managed-kafka) has examples.",
            _table(("for", "properties"), rows),
        ]
    )


def topics_page() -> str:
    kept = [
        (f"`{topic}`", _retention(config), _rest(config))
        for topic, config in topic_configs(KafkaSettings()).items()
    ]
    parts = [
        "# Topics",
        "ranwatch creates each topic that is missing, as below, and never alters one that exists.",
        _table(("topic", "retention", "other settings"), kept),
    ]
    for topic, message in TOPICS.items():
        about = " ".join((message.__doc__ or "").split())
        parts += [f"## ranwatch.{topic}", f"{about} [JSON Schema](../schemas/{topic}.json)."]
        parts.append(_fields(message))
        if message is Incident:
            parts += ["Each entry of `kpis`:", _fields(Blame)]
            parts += [f"`excerpt`: {' '.join((Excerpt.__doc__ or '').split())}", _fields(Excerpt)]
        if message is CellSummary:
            parts += ["Each value of `kpis`:", _fields(KpiSummary)]
    return _page(parts)


def _retention(config: dict[str, int | str]) -> str:
    ms = config.get("retention.ms")
    return f"{int(ms) // HOUR_MS} hours" if ms else "no limit"


def causes_page() -> str:
    parts = ["# Causes and next steps", "[Causes](../causes.md) says how one is chosen."]
    for cause, it in GUIDANCE.items():
        checks = "\n".join(f"{number}. {check}" for number, check in enumerate(it.checks, 1))
        parts += [f"## {it.title}", f"`{cause}`: {it.signs}", checks]
    return _page(parts)


def _rest(config: dict[str, int | str]) -> str:
    return ", ".join(
        f"`{name}={value}`" for name, value in config.items() if name != "retention.ms"
    )


def _fields(message: type) -> str:
    properties = msgspec.json.schema(message)["$defs"][message.__name__]["properties"]
    rows = [(f"`{name}`", _type(it), it.get("description", "")) for name, it in properties.items()]
    return _table(("field", "type", "meaning"), rows)


def _type(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return "object"
    if "contentEncoding" in schema:
        return str(schema["contentEncoding"])
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    return ", ".join(f"`{word}`" for word in schema["enum"]) if "enum" in schema else schema["type"]


def metrics_page() -> str:
    retrain = RetrainMetrics()
    retrain.show(Attempt(result="rejected", at=0, seen=0, figures={"false_pages": (0, 1)}))
    return _page(
        [
            "# Metrics",
            "The worker serves these at `/metrics`, beside the usual `process_*`. Counters and "
            "histograms sum over workers. A cell's gauges come from the worker that owns its "
            "partition, and go when it loses it. All are at most half a second old.",
            _metrics_table(_busy_metrics().text()),
            "## While a worker has no model",
            _metrics_table(WaitingMetrics().text()),
            "## Of ranwatch retrain",
            "The alert rules expect these in a job with `-retrain` added to the workers' job.",
            _metrics_table(retrain.text()),
        ]
    )


def _metrics_table(text: bytes) -> str:
    rows = []
    for family in sorted(text_string_to_metric_families(text.decode()), key=lambda it: it.name):
        if family.name.startswith("ranwatch_"):
            name = family.name + "_total" * (family.type == "counter")
            labels = ", ".join(f"`{label}`" for label in family.samples[-1].labels)
            rows.append((f"`{name}`", family.type, labels, family.documentation))
    return _table(("metric", "type", "labels", "meaning"), rows)


def _busy_metrics() -> Metrics:
    """Metrics after a simulated fault, so that each has a sample to show its labels."""
    bundle = load_bundle(demo_bundle())
    metrics = Metrics("ranwatch", worst_ues=1)
    metrics.show_model(bundle.manifest, refused=False)
    metrics.dead_letters.labels("late")
    metrics.topic_unusable.labels("ranwatch.cells")
    engine, meter = Engine(bundle), metrics.new_meter()
    for records in Simulation(SimulationSettings(seconds=12, cells=1)).batches():
        outcome = engine.process(records)
        meter.add(engine, outcome)
        meter.add_incidents(outcome.incidents)
    last_seen = dict.fromkeys(engine.tracker.cells.by_name, 0.0)
    metrics.cells, metrics.lags = meter.gauges(engine, last_seen, np.zeros(1)), {0: 0}
    return metrics


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [head, ("---",) * len(head), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |" for line in lines
    )


def _page(parts: list[str]) -> str:
    return "\n\n".join([NOTICE, *parts]) + "\n"


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")
        print(path.relative_to(DOCS.parent), file=sys.stderr)
