"""The PyTorch backend. Programs need this module only for its Options."""

from weft import _registration
from weft.pytorch._group import Options, ProcessGroupWeft

__all__ = ["Options", "ProcessGroupWeft"]

_registration.register()
