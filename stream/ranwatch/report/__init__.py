"""One self-contained HTML page about a scored capture."""

from ranwatch.report.page import Report

__all__ = ["Report"]
