"""Readers that validate model files and describe them in format-neutral terms."""

from modelyard.formats.base import File
from modelyard.formats.inspection import Inspection, inspect

__all__ = ["File", "Inspection", "inspect"]
