"""The use cases. They own the transactions and the permission checks."""
