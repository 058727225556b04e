apiVersion: v2
name: ranwatch
description: Live anomaly detection for 5G and O-RAN KPIs, on an existing Kafka
version: 0.1.0
appVersion: 0.1.0
