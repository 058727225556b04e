"""Live anomaly detection for 5G and O-RAN KPIs."""
