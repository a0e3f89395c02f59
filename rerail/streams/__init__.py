"""Faust agents, topics, Redis state and the embedded stack."""
