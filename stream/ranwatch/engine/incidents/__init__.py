"""Step 5: turns the incident rule's decisions into the published events."""
