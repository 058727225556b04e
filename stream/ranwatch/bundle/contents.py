"""A bundle in memory."""

from dataclasses import dataclass

from ranwatch.bundle.manifest import Manifest
from ranwatch.engine.baselines.stored import BundleBaselines
from ranwatch.engine.models.scorer import Scorer


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    scorer: Scorer
    baselines: BundleBaselines
