"""Step 1: sorts late records, and merges records that come in parts."""
