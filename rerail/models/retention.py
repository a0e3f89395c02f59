"""The `[archive]` table of the settings tree."""

import msgspec


class Retention(msgspec.Struct, frozen=True):
    """Which runs the archive keeps whole, and for how long."""

    keep_all: bool = False
