"""Captures: files → tables → builder → store → records in time order."""

from ranwatch.capture.opening import Capture, capture_of_frame, open_capture

__all__ = ["Capture", "capture_of_frame", "open_capture"]
