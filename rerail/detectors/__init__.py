"""Signals, detectors and the ladder. No Kafka, Redis or clock: time is an input."""
