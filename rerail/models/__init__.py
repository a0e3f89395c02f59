"""The types that cross a wire or are stored."""
