"""What each cell has learned, and what the detection loop therefore expects."""
