"""A bundle in memory."""

from dataclasses import dataclass

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine.scorer import Scorer
from ranwatch.engine.stored import Baselines


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    scorer: Scorer
    baselines: Baselines
