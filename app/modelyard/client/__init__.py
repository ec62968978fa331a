"""The Python client. It speaks HTTP, and loads no server code."""

from modelyard.client.client import Client

__all__ = ["Client"]
