"""What each KPI means: its kind, from its name and its values, and the signals made of it."""
