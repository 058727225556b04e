"""Our models beside the baselines of both papers."""
