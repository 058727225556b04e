"""Live anomaly detection for 5G and O-RAN KPIs."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from ranwatch.errors import RanwatchError

if TYPE_CHECKING:
    from ranwatch.api import Detector, read_capture, score, train
    from ranwatch.bundle.store import load_bundle

# ONNX Runtime sends telemetry to its maker, and stores a device id, unless this is set before it is
# imported. Every way into ranwatch runs this module first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = ["Detector", "RanwatchError", "load_bundle", "read_capture", "score", "train"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports the API at its first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'ranwatch' has no attribute {name!r}")
        return getattr(import_module("ranwatch.api"), name)
