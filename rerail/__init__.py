"""Loop and drift detection for AI agents."""
