"""Failures, by how much each takes down."""


class HostError(Exception):
    """The host cannot start or cannot go on."""


class IndexingError(Exception):
    """One function cannot be loaded. The others still run."""


class InvocationError(Exception):
    """One invocation failed."""
