"""Wire formats in and out, and capture files."""
