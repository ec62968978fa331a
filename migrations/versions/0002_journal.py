"""The journal, seals on rows, usage counters, groups, and more of a version."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

from modelyard.catalog import seals
from modelyard.domain.versions import files_digest

revision = "0002"
down_revision = "0001"

Big = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Time = sa.DateTime(timezone=True)

# For each new column: its type, and the value that existing rows get. None allows null.
COLUMNS: dict[str, dict[str, tuple[Any, Any]]] = {
    "binding": {
        "claimed": (sa.Boolean, sa.true()),
        "journal_cut": (Big, "0"),
        "journal_written": (Big, "0"),
        "rebuild_until": (Time, None),
        "scrub_at": (Time, None),
        "scrub_position": (sa.JSON, None),
    },
    "users": {
        "issuer": (Text, None),
        "subject": (Text, None),
        "groups": (sa.JSON, None),
        "groups_until": (Time, None),
    },
    "tokens": {"created_by": (Text, None), "parent_id": (Big, None)},
    "namespaces": {"removed_at": (Time, None)},
    "models": {"tags": (sa.JSON, "{}"), "created": (sa.Boolean, sa.false())},
    "versions": {
        "files_digest": (Text, ""),
        "tensor_count": (Big, "0"),
        "empty_folders": (sa.JSON, "[]"),
        "executables": (sa.JSON, "[]"),
        "origin": (Text, None),
        "primary": (Text, None),
        "code": (sa.JSON, None),
        "card": (sa.JSON, None),
        "license": (Text, None),
        "task": (Text, None),
        "trashed_by": (Text, None),
        "pack_at": (Time, None),
    },
    "chunks": {"packed_size": (Big, None), "base_id": (Big, None)},
    "sessions": {"committer": (sa.JSON, None)},
    "reservations": {"made_at": (Time, None)},
    "aliases": {"seal": (Big, "0")},
    "moves": {"approvers": (sa.JSON, "[]"), "seal": (Big, "0")},
    "files": {"seal": (Big, "0")},
    "tensors": {"seal": (Big, "0")},
}
TOTALS = ("versions", "logical_bytes", "trashed_bytes", "quota_bytes", "stored_bytes")
# What a row adds to each of the totals.
SHARES = {
    "versions": (
        "CASE WHEN {row}.state = 'live' THEN 1 ELSE 0 END",
        "CASE WHEN {row}.state = 'live' THEN {row}.size ELSE 0 END",
        "CASE WHEN {row}.state = 'trashed' THEN {row}.size ELSE 0 END",
        "0",
        "0",
    ),
    "chunks": ("0", "0", "0", "{row}.size", "coalesce({row}.packed_size, {row}.size)"),
}


def upgrade() -> None:
    for table, columns in COLUMNS.items():
        for name, (kind, default) in columns.items():
            column = sa.Column(name, kind, nullable=default is None, server_default=default)
            op.add_column(table, column)
    op.create_index("ix_users_issuer_subject", "users", ["issuer", "subject"], unique=True)
    op.create_index("ix_tokens_created_by", "tokens", ["created_by"])
    op.create_index("ix_tokens_parent_id", "tokens", ["parent_id"])
    op.create_index("ix_models_updated_at_id", "models", ["updated_at", "id"])
    op.create_index("ix_versions_model_id_files_digest", "versions", ["model_id", "files_digest"])
    facets = ["model_id", "number", "id", "format", "license", "task", "parameter_count", "size"]
    op.create_index("ix_versions_facets", "versions", facets)
    op.create_index("ix_versions_pack_at", "versions", ["pack_at"])
    op.create_index("ix_chunks_base_id", "chunks", ["base_id"])
    _add_group_roles()
    _add_hub_uploads()
    _add_journal()
    _add_usage()
    _complete_rows()
    _find_token_makers()
    _stop_older_servers()


def _stop_older_servers() -> None:
    """One that still runs would write rows without seals, and take packed chunks for damage.

    Before it writes to the store, it reads this column. Without it, it can only fail.
    """
    op.execute("ALTER TABLE binding RENAME COLUMN fault TO write_fault")
    if op.get_bind().dialect.name == "postgresql":  # Only there can replicas outlast an upgrade.
        op.alter_column("moves", "approvers", server_default=None)


def _foreign_key(
    table: str, column: str, target: str, ondelete: str | None = None
) -> sa.ForeignKeyConstraint:
    name = f"fk_{table}_{column}"
    return sa.ForeignKeyConstraint([column], [f"{target}.id"], name=name, ondelete=ondelete)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _add_group_roles() -> None:
    op.create_table(
        "group_roles",
        *_required(name=Text, namespace_id=Big, role=Text),
        _foreign_key("group_roles", "namespace_id", "namespaces"),
        sa.PrimaryKeyConstraint("name", "namespace_id", name="pk_group_roles"),
    )
    op.create_index("ix_group_roles_namespace_id", "group_roles", ["namespace_id"])


def _add_hub_uploads() -> None:
    op.create_table(
        "lfs_objects",
        *_required(id=Text, model_id=Big, sha256=Text, size=Big, complete=sa.Boolean),
        _foreign_key("lfs_objects", "id", "uploads", "CASCADE"),
        _foreign_key("lfs_objects", "model_id", "models", "CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_lfs_objects"),
    )
    op.create_index("ix_lfs_objects_model_id", "lfs_objects", ["model_id"])
    op.create_table(
        "waiting_files",
        *_required(model_id=Big, path=Text, upload_id=Text, size=Big, sha256=Text, extents=sa.JSON),
        _foreign_key("waiting_files", "model_id", "models", "CASCADE"),
        _foreign_key("waiting_files", "upload_id", "uploads", "CASCADE"),
        sa.PrimaryKeyConstraint("model_id", "path", name="pk_waiting_files"),
    )


def _find_token_makers() -> None:
    db = op.get_bind()
    made = sa.text(
        "SELECT actor, CAST(data AS TEXT) AS data FROM events "
        "WHERE type = 'token.created' AND actor <> '(modelyard)'"
    )
    if rows := [{"actor": row.actor, "id": json.loads(row.data)["id"]} for row in db.execute(made)]:
        db.execute(sa.text("UPDATE tokens SET created_by = :actor WHERE id = :id"), rows)


def _add_journal() -> None:
    op.create_table(
        "journal",
        sa.Column("event_id", Big, nullable=False),
        sa.Column("segment", Big),
        _foreign_key("journal", "event_id", "events"),
        sa.PrimaryKeyConstraint("event_id", name="pk_journal"),
    )
    op.create_index("ix_journal_segment_event_id", "journal", ["segment", "event_id"])
    op.execute("INSERT INTO journal (event_id) SELECT id FROM events")


def _add_usage() -> None:
    op.create_table(
        "usage",
        sa.Column("id", Big, nullable=False),
        *(sa.Column(name, Big, nullable=False) for name in ("namespace_id", *TOTALS)),
        sa.PrimaryKeyConstraint("id", name="pk_usage"),
    )
    op.create_index("ix_usage_namespace_id", "usage", ["namespace_id"])
    insert = f"INSERT INTO usage (namespace_id, {', '.join(TOTALS)})"
    for table, shares in SHARES.items():
        sums = ", ".join(f"sum({share.format(row=table)})" for share in shares)
        op.execute(f"{insert} SELECT namespace_id, {sums} FROM {table} GROUP BY namespace_id")
        added, removed = (
            f"{insert} VALUES ({row}.namespace_id, "
            f"{', '.join(sign + share.format(row=row) for share in shares)});"
            for row, sign in (("new", ""), ("old", "-"))
        )
        changed = " OR ".join(f"{s.format(row='old')} <> {s.format(row='new')}" for s in shares)
        _add_trigger(table, "INSERT", "", added)
        _add_trigger(table, "DELETE", "", removed)
        _add_trigger(table, "UPDATE", f"WHEN ({changed})", added + removed)


def _add_trigger(table: str, change: str, condition: str, body: str) -> None:
    name = f"count_{change}_{table}".lower()
    head = f"CREATE TRIGGER {name} AFTER {change} ON {table} FOR EACH ROW {condition}"
    if op.get_bind().dialect.name == "sqlite":
        op.execute(f"{head} BEGIN {body} END")
        return
    op.execute(
        f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN {body} RETURN NULL; END $$"
    )
    op.execute(f"{head} EXECUTE FUNCTION {name}()")


def _complete_rows() -> None:
    op.execute(
        "UPDATE versions SET pack_at = created_at, tensor_count = "
        "(SELECT count(*) FROM tensors WHERE tensors.version_id = versions.id)"
    )
    op.execute(
        "UPDATE reservations SET made_at = "
        "(SELECT created_at FROM versions WHERE versions.id = reservations.version_id)"
    )
    _fill(
        "versions",
        ["id"],
        "files_digest",
        "SELECT own.id, CAST(own.files AS TEXT) AS files FROM versions AS own",
        lambda row: files_digest((f["path"], f["sha256"]) for f in json.loads(row.files)),
    )
    _fill(
        "moves",
        ["id"],
        "seal",
        "SELECT own.id, model_id, alias, previous, version, undo_to FROM moves AS own",
        lambda row: seals.of_move(row._mapping),
    )
    owner = "models.name AS model, versions.number"
    joins = (
        "JOIN versions ON versions.id = own.version_id JOIN models ON models.id = versions.model_id"
    )
    _fill(
        "aliases",
        ["model_id", "name"],
        "seal",
        f"SELECT own.model_id, own.name, {owner} FROM aliases AS own {joins}",
        lambda row: seals.of_alias(row.model, row.number, row.name),
    )
    _fill(
        "files",
        ["version_id", "folded_path"],
        "seal",
        "SELECT own.version_id, folded_path, path, own.size, sha256, role, "
        f"CAST(extents AS TEXT) AS extents, {owner} FROM files AS own {joins}",
        lambda row: seals.of_file(
            row.model, row.number, {**row._mapping, "extents": json.loads(row.extents)}
        ),
    )
    _fill(
        "tensors",
        ["version_id", "position"],
        "seal",
        "SELECT own.version_id, position, own.name, dtype, digest, CAST(shape AS TEXT) AS shape, "
        f"CAST(placement AS TEXT) AS placement, {owner} FROM tensors AS own {joins}",
        lambda row: seals.of_tensor(
            row.model,
            row.number,
            {
                **row._mapping,
                "shape": json.loads(row.shape),
                "placement": json.loads(row.placement),
            },
        ),
    )


def _fill(
    table: str, key: list[str], column: str, select: str, compute: Callable[[Any], object]
) -> None:
    """Set a column in every row, a batch at a time, in the order of the table's key."""
    db, own = op.get_bind(), ", ".join(f"own.{name}" for name in key)
    values = ", ".join(f":{name}" for name in key)
    update = sa.text(f"UPDATE {table} SET {column} = :value WHERE ({', '.join(key)}) = ({values})")
    after, last = "", dict[str, Any]()
    while rows := db.execute(sa.text(f"{select} {after} ORDER BY {own} LIMIT 1000"), last).all():
        changes = [{n: getattr(row, n) for n in key} | {"value": compute(row)} for row in rows]
        db.execute(update, changes)
        after, last = f"WHERE ({own}) > ({values})", {name: changes[-1][name] for name in key}
