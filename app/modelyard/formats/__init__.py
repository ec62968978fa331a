"""Readers that validate model files and describe them in format-neutral terms."""

from modelyard.formats.base import File
from modelyard.formats.inspection import Inspection, inspect
from modelyard.formats.verdict import examine

__all__ = ["File", "Inspection", "examine", "inspect"]
