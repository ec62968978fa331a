"""Keeping the catalog and the store sound: garbage collection, checks, backup and rebuild."""
