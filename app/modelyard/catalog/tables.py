"""The schema. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column, Index, Table, UniqueConstraint

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


class Time(sa.TypeDecorator[datetime]):
    """Always in UTC, although SQLite keeps no zone and PostgreSQL answers in the session's."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def now() -> datetime:
    return datetime.now(UTC)


Big = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")  # Sorts as in SQLite.
Json = sa.JSON(none_as_null=True)


def _id() -> Column[int]:
    return Column("id", Big, primary_key=True)


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _reference(name: str, table: Table, *, owner: bool = False, **options: Any) -> Column[int]:
    """A foreign key. The row goes when its `owner` does."""
    key = sa.ForeignKey(table.c.id, ondelete="CASCADE" if owner else None)
    return Column(name, Big, key, **{"nullable": False, **options})


binding = Table(
    "binding",
    metadata,
    _id(),
    _required("store_id", Text),
    Column("fault", Text),  # Why the catalog must not write to the store.
)

users = Table(
    "users",
    metadata,
    _id(),
    _required("name", Text, unique=True),
    _required("admin", sa.Boolean),
    _required("created_at", Time),
)

tokens = Table(
    "tokens",
    metadata,
    _id(),
    _reference("user_id", users, owner=True, index=True),
    _required("name", Text),
    _required("hash", Text, unique=True),
    _required("created_at", Time),
)

namespaces = Table(
    "namespaces",
    metadata,
    _id(),
    _required("name", Text, unique=True),
    _required("created_at", Time),
)

models = Table(
    "models",
    metadata,
    _id(),
    _reference("namespace_id", namespaces),
    _required("name", Text, unique=True),  # With its namespace: team/model.
    _required("last_number", Big),  # The highest ever reserved.
    Column("latest", Big),  # The highest that is visible.
    _required("created_at", Time),
    _required("updated_at", Time),
)

versions = Table(
    "versions",
    metadata,
    _id(),
    _reference("model_id", models),
    _required("number", Big),
    _required("state", Text),
    _required("public_id", Text, unique=True),
    _required("push_digest", Text),  # Of the files and options, to know a retry.
    Column("label", Text),
    _required("format", Text),
    Column("parameter_count", Big),
    Column("fingerprint", Text),
    _required("inspected", sa.Boolean),
    Column("non_finite_count", Big),
    _required("size", Big),
    Column("inputs", Json),
    Column("outputs", Json),
    _required("details", Json),
    _required("warnings", Json),
    _required("description", Text),
    _required("tags", Json),
    _required("metrics", Json),
    _required("input_shapes", Json),
    Column("derivation", Json),
    _required("created_at", Time),
    _required("created_by", Text),
    UniqueConstraint("model_id", "number"),
    UniqueConstraint("model_id", "label"),
    sqlite_autoincrement=True,  # A dropped reservation's id must not pass to another version.
)

reservations = Table(
    "reservations",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _required("manifest", sa.LargeBinary),
    Column("alias", Text),
)

aliases = Table(
    "aliases",
    metadata,
    _reference("model_id", models, primary_key=True),
    _required("name", Text, primary_key=True),
    _reference("version_id", versions, index=True),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    _reference("model_id", models, primary_key=True),
    _reference("user_id", users, owner=True, primary_key=True),
    _required("key", Text, primary_key=True),
    _reference("version_id", versions, owner=True, index=True),
)

files = Table(
    "files",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _required("folded_path", Text, primary_key=True),
    _required("path", Text),
    _required("size", Big),
    _required("sha256", Text),
    _required("role", Text),
    _required("extents", Json),
)

layers = Table(
    "layers",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _required("position", Big, primary_key=True),
    _required("path", Text),
    _required("name", Text),
    _required("type", Text),
    Column("parent", Text),
    _required("parameter_count", Big),
    Column("output_shape", Json),
    _required("attributes", Json),
    _required("inputs", Json),
    _required("internal", sa.Boolean),
)

tensors = Table(
    "tensors",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _required("position", Big, primary_key=True),
    _required("name", Text),
    _required("name_hash", Big),  # A name can be too long for an index.
    Column("layer", Text),
    _required("role", Text),
    _required("dtype", Text),
    _required("shape", Json),
    _required("digest", Text),
    _required("non_finite_count", Big),
    _required("key", Text),
    _required("placement", Json),
    Index(None, "version_id", "name_hash"),
)

chunks = Table(
    "chunks",
    metadata,
    _id(),
    _reference("namespace_id", namespaces),
    _required("digest", Text),
    _required("generation", Text),
    _required("size", Big),
    _required("stored", sa.Boolean),  # False until it is written, and once found damaged.
    UniqueConstraint("namespace_id", "digest"),
)

version_chunks = Table(
    "version_chunks",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _reference("chunk_id", chunks, primary_key=True, index=True),
)

uploads = Table(
    "uploads",
    metadata,
    _required("id", Text, primary_key=True),
    _required("expires_at", Time),
)

leases = Table(
    "leases",
    metadata,
    Column("upload_id", Text, sa.ForeignKey(uploads.c.id, ondelete="CASCADE"), primary_key=True),
    _reference("chunk_id", chunks, primary_key=True, index=True),
)
