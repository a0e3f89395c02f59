"""Readers that turn trace files and spans into step events."""
