"""The table of module types: importing it fills the serializer registry."""

from modelyard.formats.bigdl.serializers import registry
from modelyard.formats.bigdl.types import (
    containers,
    convolutions,
    dense,
    elementwise,
    operations,
    recurrent,
    reshaping,
    tables,
)

__all__ = [
    "containers",
    "convolutions",
    "dense",
    "elementwise",
    "operations",
    "recurrent",
    "registry",
    "reshaping",
    "tables",
]
