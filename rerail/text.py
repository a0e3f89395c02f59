"""Agents' text, made fit to show."""


def printable(text: str) -> str:
    """The text on one line, without the control characters that a terminal would obey."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
