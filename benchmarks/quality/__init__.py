"""Every figure of docs/detection.md and docs/incidents.md, and the demo bundle."""
