"""Write a Shipway stack as a Python program."""

from ._monitor import ShipwayError
from ._stack import Entry, Stack
from ._values import Reference, Secret, literal

__all__ = ["Entry", "Reference", "Secret", "ShipwayError", "Stack", "literal"]
