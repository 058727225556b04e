"""Fits ranwatch's models with torch, exports them to ONNX, and compares them with baselines."""

from ranwatch_training.evaluation.comparison import evaluate
from ranwatch_training.pipeline import fit, train
from ranwatch_training.sampling import Source

__all__ = ["Source", "evaluate", "fit", "train"]
