"""Which traces to keep, and SQL over them."""
