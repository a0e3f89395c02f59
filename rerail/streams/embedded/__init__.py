"""A broker, a store and a worker inside one process, for `rerail dev`, `rerail demo` and tests. Nothing is kept."""

from rerail.streams.embedded.stack import Stack

__all__ = ["Stack"]
