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
        sa.PrimaryKeyConstraint("id", name="pk_binding"),
    )
    op.create_table(
        "namespaces",
        sa.Column("id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_namespaces"),
        sa.UniqueConstraint("name", name="uq_namespaces_name"),
    )
    op.create_table(
        "uploads",
        sa.Column("id", Text, nullable=False),
        sa.Column("expires_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_uploads"),
    )
    op.create_table(
        "users",
        sa.Column("id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("admin", sa.Boolean(), nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("name", name="uq_users_name"),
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
        "models",
        sa.Column("id", Big, nullable=False),
        sa.Column("namespace_id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("last_number", Big, nullable=False),
        sa.Column("latest", Big),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("updated_at", Time, nullable=False),
        sa.ForeignKeyConstraint(["namespace_id"], ["namespaces.id"], name="fk_models_namespace_id"),
        sa.PrimaryKeyConstraint("id", name="pk_models"),
        sa.UniqueConstraint("name", name="uq_models_name"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", Big, nullable=False),
        sa.Column("user_id", Big, nullable=False),
        sa.Column("name", Text, nullable=False),
        sa.Column("hash", Text, nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_tokens_user_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("hash", name="uq_tokens_hash"),
    )
    op.create_index("ix_tokens_user_id", "tokens", ["user_id"])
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
        "versions",
        sa.Column("id", Big, nullable=False),
        sa.Column("model_id", Big, nullable=False),
        sa.Column("number", Big, nullable=False),
        sa.Column("state", Text, nullable=False),
        sa.Column("public_id", Text, nullable=False),
        sa.Column("push_digest", Text, nullable=False),
        sa.Column("label", Text),
        sa.Column("format", Text, nullable=False),
        sa.Column("parameter_count", Big),
        sa.Column("fingerprint", Text),
        sa.Column("inspected", sa.Boolean(), nullable=False),
        sa.Column("non_finite_count", Big),
        sa.Column("size", Big, nullable=False),
        sa.Column("inputs", sa.JSON),
        sa.Column("outputs", sa.JSON),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("warnings", sa.JSON, nullable=False),
        sa.Column("description", Text, nullable=False),
        sa.Column("tags", sa.JSON, nullable=False),
        sa.Column("metrics", sa.JSON, nullable=False),
        sa.Column("input_shapes", sa.JSON, nullable=False),
        sa.Column("derivation", sa.JSON),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("created_by", Text, nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_versions_model_id"),
        sa.PrimaryKeyConstraint("id", name="pk_versions"),
        sa.UniqueConstraint("model_id", "label", name="uq_versions_model_id_label"),
        sa.UniqueConstraint("model_id", "number", name="uq_versions_model_id_number"),
        sa.UniqueConstraint("public_id", name="uq_versions_public_id"),
        sqlite_autoincrement=True,
    )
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
