"""Step 2: finds each record's series, and builds its window."""
