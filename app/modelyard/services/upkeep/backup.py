"""Copies of the catalog and of the store, which are also the way to move either."""

import gzip
import json
import zlib
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_json

from modelyard.catalog import dump, integrity
from modelyard.catalog.migrate import migrate, restoring
from modelyard.disk import disk_errors, open_privately
from modelyard.domain.upkeep import Copied
from modelyard.errors import InvalidRequest
from modelyard.runtime.context import Context
from modelyard.store.blobs import open_store
from modelyard.store.mirror import Mirror

_GZIP = b"\x1f\x8b"


def back_up(ctx: Context, path: Path) -> None:
    """The catalog at one moment, while servers run. It has webhook secrets, so it is private."""
    with suppress(FileNotFoundError), path.open("rb") as earlier:
        if not path.is_file() or earlier.read(2) not in (b"", _GZIP):
            raise InvalidRequest(f"{path} exists and is not a backup; choose another name")
    with ctx.db.read() as db:
        integrity.verify(db)  # Or a damaged catalog would replace a good backup.
    with (
        disk_errors("the backup"),
        open_privately(path) as file,
        ctx.db.snapshot() as snapshot,
        gzip.open(file, "wb", compresslevel=3) as lines,
    ):
        lines.write(to_json({"schema": dump.schema(snapshot)}) + b"\n")
        lines.writelines(to_json(batch) + b"\n" for batch in dump.batches(snapshot))


def load_backup(ctx: Context, path: Path) -> None:
    """Into a database that no server has used yet, of either kind."""
    try:
        with (
            gzip.open(path) as lines,
            restoring(ctx.db, json.loads(next(lines, ""))["schema"]) as tx,
        ):
            dump.load(tx, map(json.loads, lines))
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError) as error:
        raise InvalidRequest(f"{path} is not a readable backup: {error}") from None
    migrate(ctx.db)


def copy_store(ctx: Context, url: str, *, quick: bool, purge: bool) -> Copied:
    mirror = Mirror(
        ctx.store, open_store(url, ctx.settings.backend_timeout), quick=quick, purge=purge
    )
    return mirror.update(lambda copy, items: ctx.writers.ahead(copy, items, 8))
