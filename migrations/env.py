"""Alembic's entry point. The caller holds the connection and its transaction."""

from alembic import context

from modelyard.catalog.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,  # SQLite alters a table by copying it.
)
context.run_migrations()
