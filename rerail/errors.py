"""Every exception that rerail raises on purpose."""


class RerailError(Exception):
    """The root of the tree. Its message names the cause and is fit to show to a user."""


class BadEvent(RerailError):
    """A step event breaks the contract or a limit."""


class BadSettings(RerailError):
    """A setting or connection variable has an unknown name or an unusable value."""


class BadFile(RerailError):
    """A file cannot be read as any accepted format."""


class BadState(RerailError):
    """Stored data is damaged, or was written by a later release."""


class ModelUnavailable(RerailError):
    """The embedding model cannot be loaded."""


class Unavailable(RerailError):
    """Kafka, Redis or the disk did not answer. Never raised into an agent."""


class RunAborted(RerailError):
    """Raised in an agent whose run was aborted by a person, a budget or an unanswered pause."""
