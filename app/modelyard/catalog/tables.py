"""The schema. A change here needs a migration; a test compares the two."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column, Index, Table, UniqueConstraint

from modelyard.catalog import failures
from modelyard.domain.clock import now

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

    def result_processor(self, dialect: sa.Dialect, coltype: Any) -> Callable[[Any], Any]:
        parse = super().result_processor(dialect, coltype)
        assert parse

        def checked(value: Any) -> Any:
            try:
                return parse(value)
            except (ValueError, TypeError):
                raise failures.damaged("a value is not a time") from None

        return checked

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Big = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")  # Sorts as in SQLite.
Json = sa.JSON(none_as_null=True)


_NEVER_REUSE_IDS: dict[str, Any] = {"sqlite_autoincrement": True}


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
    Column("write_fault", Text, key="fault"),  # Why the catalog must not write to the store.
    Column("admin_token_hash", Text),  # Of the token that a start of the server last set.
    _required("collect_at", Time),
    _required("claimed", sa.Boolean, default=False),  # Whether it has a store yet.
    _required("journal_cut", Big, default=0),  # The last segment that was given events.
    _required("journal_written", Big, default=0),  # The last segment that the store has.
    Column("rebuild_until", Time),  # A rebuild keeps this in the future while it runs.
    Column("scrub_at", Time),  # When a server may next re-read a part of the store.
    Column("scrub_position", Json),
)

users = Table(
    "users",
    metadata,
    _id(),
    _required("name", Text, unique=True),
    _required("kind", Text),
    _required("admin", sa.Boolean),
    Column("email", Text, unique=True),
    _required("created_at", Time),
    Column("issuer", Text),  # With the subject: who they are to the identity provider.
    Column("subject", Text),
    Column("groups", Json),  # As the identity provider last listed them.
    Column("groups_until", Time),
    Index(None, "issuer", "subject", unique=True),
    **_NEVER_REUSE_IDS,
)

tokens = Table(
    "tokens",
    metadata,
    _id(),
    _reference("user_id", users, owner=True, index=True),
    _required("name", Text),
    _required("hash", Text, unique=True),
    Column("namespace", Text),
    Column("role", Text),
    _required("created_at", Time),
    Column("expires_at", Time),
    Column("last_used_at", Time),
    Column("created_by", Text, index=True),  # A user's name. None if the server made it.
    Column("parent_id", Big, index=True),  # The token that made it.
    **_NEVER_REUSE_IDS,
)

sign_ins = Table(
    "sign_ins",
    metadata,
    _required("hash", Text, primary_key=True),
    _reference("user_id", users, owner=True),
    _reference("token_id", tokens, owner=True, nullable=True),  # None after single sign-on.
    _required("link", sa.Boolean),  # True until a browser opens it.
    _required("expires_at", Time),
)

namespaces = Table(
    "namespaces",
    metadata,
    _id(),
    _required("name", Text, unique=True),
    _required("open", sa.Boolean, index=True),
    Column("quota", Big),
    _required("created_at", Time),
    Column("removed_at", Time),  # The row stays, so that its models' numbers are never used again.
)

members = Table(
    "members",
    metadata,
    _reference("user_id", users, owner=True, primary_key=True),
    _reference("namespace_id", namespaces, primary_key=True, index=True),
    _required("role", Text),
)

group_roles = Table(
    "group_roles",
    metadata,
    _required("name", Text, primary_key=True),  # Of a group at the identity provider.
    _reference("namespace_id", namespaces, primary_key=True, index=True),
    _required("role", Text),
)

issuers = Table(
    "issuers", metadata, _required("name", Text, primary_key=True), _required("url", Text)
)

trust_rules = Table(
    "trust_rules",
    metadata,
    _reference("user_id", users, owner=True, primary_key=True),  # The rule's own service account.
    _reference("namespace_id", namespaces, index=True),
    _required("name", Text),
    _required("issuer", Text),
    _required("audience", Text),
    _required("claims", Json),
)

used_once = Table(
    "used_once",
    metadata,
    _required("digest", Text, primary_key=True),
    _required("expires_at", Time),
)

models = Table(
    "models",
    metadata,
    _id(),
    _reference("namespace_id", namespaces, index=True),
    _required("name", Text, unique=True),  # With its namespace: team/model.
    _required("description", Text),
    _required("search_text", Text),
    _required("last_number", Big),  # The highest ever reserved.
    Column("latest", Big),  # The highest that is visible.
    _required("tags", Json, default={}),
    _required("created", sa.Boolean, default=False),  # By itself, so it needs no version.
    _required("created_at", Time),
    _required("updated_at", Time),
    Index(None, "updated_at", "id"),
)

versions = Table(
    "versions",
    metadata,
    _id(),
    _reference("model_id", models),
    _required("number", Big),
    _reference("namespace_id", namespaces),
    _required("state", Text),
    _required("mark", Big),  # How often the state has changed since the push.
    Column("trashed_at", Time),
    _required("public_id", Text, unique=True),
    _required("push_digest", Text),  # Of the files and options, to know a retry.
    Column("label", Text),
    _required("format", Text),
    Column("parameter_count", Big),
    Column("fingerprint", Text),
    _required("inspected", sa.Boolean),
    Column("non_finite_count", Big),
    _required("size", Big),
    _required("declared", sa.Boolean),
    Column("inputs", Json),
    Column("outputs", Json),
    _required("details", Json),
    _required("warnings", Json),
    _required("description", Text),
    _required("tags", Json),
    _required("metrics", Json),
    _required("input_shapes", Json),
    Column("derivation", Json),
    Column("source", Json),
    _required("search_text", Text),
    _required("moment", Big),  # created_at in microseconds, as the search index has it.
    _required("created_at", Time),
    _required("created_by", Text),
    _required("files", Json),  # As in the table of files, so that one row gives a whole version.
    _required("files_digest", Text),  # Of the files alone.
    _required("tensor_count", Big),
    _required("empty_folders", Json),
    _required("executables", Json),
    Column("origin", Text),
    Column("primary", Text),
    Column("code", Json),
    Column("card", Json),
    Column("license", Text),  # This and the task are the card's.
    Column("task", Text),
    Column("trashed_by", Text),
    Column("pack_at", Time, index=True, default=now),  # Null once its chunks are packed.
    UniqueConstraint("model_id", "number"),
    Index(None, "model_id", "files_digest"),
    # Counts the list of models without reading a version's row.
    Index(
        "ix_versions_facets",
        "model_id",
        "number",
        "id",
        "format",
        "license",
        "task",
        "parameter_count",
        "size",
    ),
    UniqueConstraint("model_id", "label"),
    Index(None, "moment", "id"),
    Index(None, "size", "id"),
    Index(None, "parameter_count"),
    Index(None, "namespace_id", "state", "size"),
    Index(None, "trashed_at"),
    **_NEVER_REUSE_IDS,
)

unmarked = Table(
    "unmarked",  # Changes of state that the store has yet to be told of.
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _required("mark", Big),
)

parents = Table(
    "parents",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _reference("parent_id", versions, owner=True, primary_key=True),
    Index(None, "parent_id", "version_id"),
)

terms = Table(
    "terms",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _required("hash", Big, primary_key=True),
    _required("moment", Big),
    Index(None, "hash", "moment", "version_id"),
    sqlite_with_rowid=False,
)

metrics = Table(
    "metrics",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _required("name", Text, primary_key=True),
    _required("value", sa.Double),
    Index(None, "name", "value", "version_id"),
)

approvals = Table(
    "approvals",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _required("user", Text, primary_key=True),
    _required("comment", Text),
    _required("time", Time),
)

reservations = Table(
    "reservations",
    metadata,
    _reference("version_id", versions, owner=True, primary_key=True),
    _required("manifest", sa.LargeBinary),
    Column("alias", Text),
    Column("made_at", Time),
)

aliases = Table(
    "aliases",
    metadata,
    _reference("model_id", models, primary_key=True),
    _required("name", Text, primary_key=True),
    _reference("version_id", versions, index=True),
    _required("seal", Big),
)

moves = Table(
    "moves",
    metadata,
    _id(),
    _reference("model_id", models),
    _required("alias", Text),
    Column("previous", Big),
    Column("version", Big),
    Column("undo_to", Big),  # The move whose version a rollback returns to.
    _required("actor", Text),
    _required("reason", Text),
    _required("time", Time),
    _required("rollback", sa.Boolean),
    _required("overridden", Json),
    _required("approvers", Json),
    _required("seal", Big),
    Index(None, "model_id", "alias", "id"),
    Index(None, "model_id", "id"),
)

gates = Table(
    "gates",
    metadata,
    _required("namespace", Text, primary_key=True),
    _required("model", Text, primary_key=True),  # Empty for all. It need not exist yet.
    _required("alias", Text, primary_key=True),
    _required("rules", Json),
)

retention = Table(
    "retention",
    metadata,
    _required("namespace", Text, primary_key=True),
    _required("model", Text, primary_key=True),  # As for gates.
    Column("keep_last", Big),
    Column("keep_days", Big),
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
    _required("seal", Big),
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
    _required("seal", Big),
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
    Column("packed_size", Big),  # Null while its object is plain.
    Column("base_id", Big, index=True),  # The chunk that its object may be the difference from.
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

sessions = Table(
    "sessions",  # The uploads that a client drives.
    metadata,
    Column("id", Text, sa.ForeignKey(uploads.c.id, ondelete="CASCADE"), primary_key=True),
    _reference("user_id", users, owner=True),
    _required("model", Text),
    _required("request", Json),
    Column("busy_until", Time),
    Column("committer", Json),  # Who asked for the commit, as far as their token let them act.
    Column("outcome", Json),
)

leases = Table(
    "leases",
    metadata,
    Column("upload_id", Text, sa.ForeignKey(uploads.c.id, ondelete="CASCADE"), primary_key=True),
    _reference("chunk_id", chunks, primary_key=True, index=True),
)

lfs_objects = Table(
    "lfs_objects",  # Large files that Hugging Face's client sends ahead of its commit.
    metadata,
    Column("id", Text, sa.ForeignKey(uploads.c.id, ondelete="CASCADE"), primary_key=True),
    _reference("model_id", models, owner=True, index=True),
    _required("sha256", Text),
    _required("size", Big),
    _required("complete", sa.Boolean),
)

waiting_files = Table(
    "waiting_files",  # Committed by Hugging Face's client before any model was.
    metadata,
    _reference("model_id", models, owner=True, primary_key=True),
    _required("path", Text, primary_key=True),
    Column("upload_id", Text, sa.ForeignKey(uploads.c.id, ondelete="CASCADE"), nullable=False),
    _required("size", Big),
    _required("sha256", Text),
    _required("extents", Json),
)

events = Table(
    "events",
    metadata,
    _id(),
    _required("time", Time, index=True),
    _required("type", Text),
    _required("actor", Text),
    Column("namespace", Text),
    Column("model", Text),
    Column("version", Big),
    _required("data", Json),
    *(Index(None, name, "id") for name in ("type", "actor", "namespace", "model")),
)

journal = Table(
    "journal",  # The outbox of events for the store, and the segment that each went into.
    metadata,
    _reference("event_id", events, primary_key=True),
    Column("segment", Big),
    Index(None, "segment", "event_id"),
)

usage = Table(
    "usage",  # Changes to a namespace's totals. Triggers add them, so that pushes share no row.
    metadata,
    _id(),
    _required("namespace_id", Big, index=True),
    *(
        _required(name, Big)
        for name in ("versions", "logical_bytes", "trashed_bytes", "quota_bytes", "stored_bytes")
    ),
)

webhooks = Table(
    "webhooks",
    metadata,
    _id(),
    _reference("namespace_id", namespaces, index=True),
    _required("url", Text),
    _required("types", Json),
    _required("secret", Text),
    _required("created_at", Time),
    **_NEVER_REUSE_IDS,
)

deliveries = Table(
    "deliveries",
    metadata,
    _id(),
    _reference("webhook_id", webhooks, owner=True),
    _reference("event_id", events),
    _required("state", Text),
    Column("due_at", Time, index=True),  # Null once there is nothing more to try.
    _required("attempts", Json),
    Index(None, "webhook_id", "id"),
    **_NEVER_REUSE_IDS,
)
