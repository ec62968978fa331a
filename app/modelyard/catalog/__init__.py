"""The SQL catalog: tables, and queries that never commit."""
