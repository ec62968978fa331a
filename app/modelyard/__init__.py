"""Modelyard: a model registry that reads what it stores."""

__version__ = "0.2.0"
