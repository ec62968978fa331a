"""Read-only routes for clients that were written for other registries."""
