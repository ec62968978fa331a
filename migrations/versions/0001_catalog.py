"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Big = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Time = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "binding",
        sa.Column("id", Big, nullable=False),
        sa.Column("store_id", Text, nullable=False),
        sa.Column("fault", Text),
        sa.Column("admin_token_hash", Text),
        sa.Column("collect_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_binding"),
    )
    op.create_table(
        "events",
        sa.Column("id", Big, nullable=False),
        sa.Column("time", Time, nullable=False),
        sa.Column("type", Text, nullable=False),
        sa.Column("actor", Text, nullable=False),
        sa.Column("namespace", Text),
        sa.Column("model", Text),
        sa.Column("version", Big),
        sa.Column("data", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_events"),
    )
    op.create_index("ix_events_actor_id", "events", ["actor", "id"])
    op.create_index("ix_events_model_id", "events", ["model", "id"])
    op.create_index("ix_events_namespace_id", "events", ["namespace", "id"])
    op.create_index("ix_events_time", "events", ["time"])
    op.create_index("ix_events_type_id", "events", ["type", "id"])
    op.create_table(
        "gates",
        sa.Column("namespace", Text, nullable=False),
        sa.Column("model", Text, nullable=False),
        sa.Column("alias", Text, nullable=False),
        sa.Column("rules", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("namespace", "model", "alias", name="pk_gates"),
    )
    op.create_table(
        "issuers",
        sa.Column("name", Text, nullable=False),
        sa.Column("url", Text, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_issuers"),
    )
    op.create_table(
        "namespaces",
        sa.Column("id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("quota", Big),
        sa.Column("created_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_namespaces"),
        sa.UniqueConstraint("name", name="uq_namespaces_name"),
    )
    op.create_index("ix_namespaces_open", "namespaces", ["open"])
    op.create_table(
        "retention",
        sa.Column("namespace", Text, nullable=False),
        sa.Column("model", Text, nullable=False),
        sa.Column("keep_last", Big),
        sa.Column("keep_days", Big),
        sa.PrimaryKeyConstraint("namespace", "model", name="pk_retention"),
    )
    op.create_table(
        "uploads",
        sa.Column("id", Text, nullable=False),
        sa.Column("expires_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_uploads"),
    )
    op.create_table(
        "used_once",
        sa.Column("digest", Text, nullable=False),
        sa.Column("expires_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_used_once"),
    )
    op.create_table(
        "users",
        sa.Column("id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("kind", Text, nullable=False),
        sa.Column("admin", sa.Boolean(), nullable=False),
        sa.Column("email", Text),
        sa.Column("created_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("email", name="uq_users_email"),
        sa.UniqueConstraint("name", name="uq_users_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "chunks",
        sa.Column("id", Big, nullable=False),
        sa.Column("namespace_id", Big, nullable=False),
        sa.Column("digest", Text, nullable=False),
        sa.Column("generation", Text, nullable=False),
        sa.Column("size", Big, nullable=False),
        sa.Column("stored", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["namespace_id"], ["namespaces.id"], name="fk_chunks_namespace_id"),
        sa.PrimaryKeyConstraint("id", name="pk_chunks"),
        sa.UniqueConstraint("namespace_id", "digest", name="uq_chunks_namespace_id_digest"),
    )
    op.create_table(
        "members",
        sa.Column("user_id", Big, nullable=False),
        sa.Column("namespace_id", Big, nullable=False),
        sa.Column("role", Text, nullable=False),
        sa.ForeignKeyConstraint(
            ["namespace_id"], ["namespaces.id"], name="fk_members_namespace_id"
        ),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_members_user_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("user_id", "namespace_id", name="pk_members"),
    )
    op.create_index("ix_members_namespace_id", "members", ["namespace_id"])
    op.create_table(
        "models",
        sa.Column("id", Big, nullable=False),
        sa.Column("namespace_id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("description", Text, nullable=False),
        sa.Column("search_text", Text, nullable=False),
        sa.Column("last_number", Big, nullable=False),
        sa.Column("latest", Big),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("updated_at", Time, nullable=False),
        sa.ForeignKeyConstraint(["namespace_id"], ["namespaces.id"], name="fk_models_namespace_id"),
        sa.PrimaryKeyConstraint("id", name="pk_models"),
        sa.UniqueConstraint("name", name="uq_models_name"),
    )
    op.create_index("ix_models_namespace_id", "models", ["namespace_id"])
    op.create_table(
        "sessions",
        sa.Column("id", Text, nullable=False),
        sa.Column("user_id", Big, nullable=False),
        sa.Column("model", Text, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("busy_until", Time),
        sa.Column("outcome", sa.JSON),
        sa.ForeignKeyConstraint(["id"], ["uploads.id"], name="fk_sessions_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_sessions_user_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_sessions"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", Big, nullable=False),
        sa.Column("user_id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("hash", Text, nullable=False),
        sa.Column("namespace", Text),
        sa.Column("role", Text),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("expires_at", Time),
        sa.Column("last_used_at", Time),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_tokens_user_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("hash", name="uq_tokens_hash"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_tokens_user_id", "tokens", ["user_id"])
    op.create_table(
        "trust_rules",
        sa.Column("user_id", Big, nullable=False),
        sa.Column("namespace_id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("issuer", Text, nullable=False),
        sa.Column("audience", Text, nullable=False),
        sa.Column("claims", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(
            ["namespace_id"], ["namespaces.id"], name="fk_trust_rules_namespace_id"
        ),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_trust_rules_user_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("user_id", name="pk_trust_rules"),
    )
    op.create_index("ix_trust_rules_namespace_id", "trust_rules", ["namespace_id"])
    op.create_table(
        "webhooks",
        sa.Column("id", Big, nullable=False),
        sa.Column("namespace_id", Big, nullable=False),
        sa.Column("url", Text, nullable=False),
        sa.Column("types", sa.JSON, nullable=False),
        sa.Column("secret", Text, nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.ForeignKeyConstraint(
            ["namespace_id"], ["namespaces.id"], name="fk_webhooks_namespace_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_webhooks"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_webhooks_namespace_id", "webhooks", ["namespace_id"])
    op.create_table(
        "deliveries",
        sa.Column("id", Big, nullable=False),
        sa.Column("webhook_id", Big, nullable=False),
        sa.Column("event_id", Big, nullable=False),
        sa.Column("state", Text, nullable=False),
        sa.Column("due_at", Time),
        sa.Column("attempts", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], name="fk_deliveries_event_id"),
        sa.ForeignKeyConstraint(
            ["webhook_id"], ["webhooks.id"], name="fk_deliveries_webhook_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_deliveries_due_at", "deliveries", ["due_at"])
    op.create_index("ix_deliveries_webhook_id_id", "deliveries", ["webhook_id", "id"])
    op.create_table(
        "leases",
        sa.Column("upload_id", Text, nullable=False),
        sa.Column("chunk_id", Big, nullable=False),
        sa.ForeignKeyConstraint(["chunk_id"], ["chunks.id"], name="fk_leases_chunk_id"),
        sa.ForeignKeyConstraint(
            ["upload_id"], ["uploads.id"], name="fk_leases_upload_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("upload_id", "chunk_id", name="pk_leases"),
    )
    op.create_index("ix_leases_chunk_id", "leases", ["chunk_id"])
    op.create_table(
        "moves",
        sa.Column("id", Big, nullable=False),
        sa.Column("model_id", Big, nullable=False),
        sa.Column("alias", Text, nullable=False),
        sa.Column("previous", Big),
        sa.Column("version", Big),
        sa.Column("undo_to", Big),
        sa.Column("actor", Text, nullable=False),
        sa.Column("reason", Text, nullable=False),
        sa.Column("time", Time, nullable=False),
        sa.Column("rollback", sa.Boolean(), nullable=False),
        sa.Column("overridden", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_moves_model_id"),
        sa.PrimaryKeyConstraint("id", name="pk_moves"),
    )
    op.create_index("ix_moves_model_id_alias_id", "moves", ["model_id", "alias", "id"])
    op.create_index("ix_moves_model_id_id", "moves", ["model_id", "id"])
    op.create_table(
        "sign_ins",
        sa.Column("hash", Text, nullable=False),
        sa.Column("user_id", Big, nullable=False),
        sa.Column("token_id", Big),
        sa.Column("link", sa.Boolean(), nullable=False),
        sa.Column("expires_at", Time, nullable=False),
        sa.ForeignKeyConstraint(
            ["token_id"], ["tokens.id"], name="fk_sign_ins_token_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_sign_ins_user_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("hash", name="pk_sign_ins"),
    )
    op.create_table(
        "versions",
        sa.Column("id", Big, nullable=False),
        sa.Column("model_id", Big, nullable=False),
        sa.Column("number", Big, nullable=False),
        sa.Column("namespace_id", Big, nullable=False),
        sa.Column("state", Text, nullable=False),
        sa.Column("mark", Big, nullable=False),
        sa.Column("trashed_at", Time),
        sa.Column("public_id", Text, nullable=False),
        sa.Column("push_digest", Text, nullable=False),
        sa.Column("label", Text),
        sa.Column("format", Text, nullable=False),
        sa.Column("parameter_count", Big),
        sa.Column("fingerprint", Text),
        sa.Column("inspected", sa.Boolean(), nullable=False),
        sa.Column("non_finite_count", Big),
        sa.Column("size", Big, nullable=False),
        sa.Column("declared", sa.Boolean(), nullable=False),
        sa.Column("inputs", sa.JSON),
        sa.Column("outputs", sa.JSON),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("warnings", sa.JSON, nullable=False),
        sa.Column("description", Text, nullable=False),
        sa.Column("tags", sa.JSON, nullable=False),
        sa.Column("metrics", sa.JSON, nullable=False),
        sa.Column("input_shapes", sa.JSON, nullable=False),
        sa.Column("derivation", sa.JSON),
        sa.Column("source", sa.JSON),
        sa.Column("search_text", Text, nullable=False),
        sa.Column("moment", Big, nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("created_by", Text, nullable=False),
        sa.Column("files", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_versions_model_id"),
        sa.ForeignKeyConstraint(
            ["namespace_id"], ["namespaces.id"], name="fk_versions_namespace_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_versions"),
        sa.UniqueConstraint("model_id", "label", name="uq_versions_model_id_label"),
        sa.UniqueConstraint("model_id", "number", name="uq_versions_model_id_number"),
        sa.UniqueConstraint("public_id", name="uq_versions_public_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_versions_moment_id", "versions", ["moment", "id"])
    op.create_index(
        "ix_versions_namespace_id_state_size", "versions", ["namespace_id", "state", "size"]
    )
    op.create_index("ix_versions_parameter_count", "versions", ["parameter_count"])
    op.create_index("ix_versions_size_id", "versions", ["size", "id"])
    op.create_index("ix_versions_trashed_at", "versions", ["trashed_at"])
    op.create_table(
        "aliases",
        sa.Column("model_id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("version_id", Big, nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_aliases_model_id"),
        sa.ForeignKeyConstraint(["version_id"], ["versions.id"], name="fk_aliases_version_id"),
        sa.PrimaryKeyConstraint("model_id", "name", name="pk_aliases"),
    )
    op.create_index("ix_aliases_version_id", "aliases", ["version_id"])
    op.create_table(
        "approvals",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("user", Text, nullable=False),
        sa.Column("comment", Text, nullable=False),
        sa.Column("time", Time, nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_approvals_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "user", name="pk_approvals"),
    )
    op.create_table(
        "files",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("folded_path", Text, nullable=False),
        sa.Column("path", Text, nullable=False),
        sa.Column("size", Big, nullable=False),
        sa.Column("sha256", Text, nullable=False),
        sa.Column("role", Text, nullable=False),
        sa.Column("extents", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_files_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "folded_path", name="pk_files"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("model_id", Big, nullable=False),
        sa.Column("user_id", Big, nullable=False),
        sa.Column("key", Text, nullable=False),
        sa.Column("version_id", Big, nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_idempotency_keys_model_id"),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_idempotency_keys_user_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["version_id"],
            ["versions.id"],
            name="fk_idempotency_keys_version_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("model_id", "user_id", "key", name="pk_idempotency_keys"),
    )
    op.create_index("ix_idempotency_keys_version_id", "idempotency_keys", ["version_id"])
    op.create_table(
        "layers",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("position", Big, nullable=False),
        sa.Column("path", Text, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("type", Text, nullable=False),
        sa.Column("parent", Text),
        sa.Column("parameter_count", Big, nullable=False),
        sa.Column("output_shape", sa.JSON),
        sa.Column("attributes", sa.JSON, nullable=False),
        sa.Column("inputs", sa.JSON, nullable=False),
        sa.Column("internal", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_layers_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "position", name="pk_layers"),
    )
    op.create_table(
        "metrics",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_metrics_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "name", name="pk_metrics"),
    )
    op.create_index("ix_metrics_name_value_version_id", "metrics", ["name", "value", "version_id"])
    op.create_table(
        "parents",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("parent_id", Big, nullable=False),
        sa.ForeignKeyConstraint(
            ["parent_id"], ["versions.id"], name="fk_parents_parent_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_parents_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "parent_id", name="pk_parents"),
    )
    op.create_index("ix_parents_parent_id_version_id", "parents", ["parent_id", "version_id"])
    op.create_table(
        "reservations",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("manifest", sa.LargeBinary(), nullable=False),
        sa.Column("alias", Text),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_reservations_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", name="pk_reservations"),
    )
    op.create_table(
        "tensors",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("position", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("name_hash", Big, nullable=False),
        sa.Column("layer", Text),
        sa.Column("role", Text, nullable=False),
        sa.Column("dtype", Text, nullable=False),
        sa.Column("shape", sa.JSON, nullable=False),
        sa.Column("digest", Text, nullable=False),
        sa.Column("non_finite_count", Big, nullable=False),
        sa.Column("key", Text, nullable=False),
        sa.Column("placement", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_tensors_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "position", name="pk_tensors"),
    )
    op.create_index("ix_tensors_version_id_name_hash", "tensors", ["version_id", "name_hash"])
    op.create_table(
        "terms",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("hash", Big, nullable=False),
        sa.Column("moment", Big, nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_terms_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "hash", name="pk_terms"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_terms_hash_moment_version_id", "terms", ["hash", "moment", "version_id"])
    op.create_table(
        "unmarked",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("mark", Big, nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_unmarked_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", name="pk_unmarked"),
    )
    op.create_table(
        "version_chunks",
        sa.Column("version_id", Big, nullable=False),
        sa.Column("chunk_id", Big, nullable=False),
        sa.ForeignKeyConstraint(["chunk_id"], ["chunks.id"], name="fk_version_chunks_chunk_id"),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name="fk_version_chunks_version_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "chunk_id", name="pk_version_chunks"),
    )
    op.create_index("ix_version_chunks_chunk_id", "version_chunks", ["chunk_id"])

    _make_append_only("events")


def _make_append_only(table: str) -> None:
    refusal = f"'{table} is append-only'"
    if op.get_bind().dialect.name == "sqlite":
        for change in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER no_{change}_{table} BEFORE {change} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
            )
        return
    op.execute(
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION {refusal}; END $$"
    )
    op.execute(
        f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON {table} "
        "FOR EACH ROW EXECUTE FUNCTION refuse_change()"
    )
