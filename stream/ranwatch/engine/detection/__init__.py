"""Step 4: the compiled loop that scores each record and applies the incident rule."""
