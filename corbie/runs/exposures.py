"""Which secrets a job might meet because another job of its run sent them somewhere."""

from corbie.definitions.model import Definition
from corbie.permissions.layers import Layer


def secrets_to_mask(definition: Definition, layers: list[Layer]) -> list[str]:
    """The names of those whose values the worker of a job with these `layers` needs."""
    return []
