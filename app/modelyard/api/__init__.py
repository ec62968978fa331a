"""The HTTP API: thin adapters over the services."""
