"""Every figure of docs/detection.md, and the demo bundle."""
