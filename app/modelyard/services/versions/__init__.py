"""Reading, comparing, editing and deleting versions."""
