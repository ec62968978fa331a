"""Copies of the catalog and of the store, which are also the way to move either."""

import gzip
import json
import zlib
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic_core import to_json

from modelyard.catalog import dump
from modelyard.catalog.migrate import migrate, restoring
from modelyard.disk import disk_errors, open_privately
from modelyard.errors import Conflict, DamagedData, InvalidRequest
from modelyard.runtime.context import Context
from modelyard.store import chunks as store_chunks
from modelyard.store import keys
from modelyard.store.blobs import Entry, open_store

_GZIP = b"\x1f\x8b"


def back_up(ctx: Context, path: Path) -> None:
    """The catalog at one moment, while servers run. It has webhook secrets, so it is private."""
    with suppress(FileNotFoundError), path.open("rb") as earlier:
        if not path.is_file() or earlier.read(2) not in (b"", _GZIP):
            raise InvalidRequest(f"{path} exists and is not a backup; choose another name")
    with (
        disk_errors("the backup"),
        open_privately(path) as file,
        ctx.db.snapshot() as snapshot,
        gzip.open(file, "wb", compresslevel=3) as lines,
    ):
        lines.write(to_json({"schema": dump.schema(snapshot)}) + b"\n")
        lines.writelines(to_json(batch) + b"\n" for batch in dump.batches(snapshot))


def restore(ctx: Context, path: Path) -> None:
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


def copy_store(ctx: Context, url: str) -> int:
    """Copy what another store lacks, verifying each chunk. Gives the number of objects copied."""
    target, key = open_store(url, ctx.settings.backend_timeout), keys.MARKER_KEY
    marker = ctx.store.get(key)
    if marker is None:
        raise Conflict("the store is empty, so there is nothing to copy; check its URL")
    if not target.create(key, marker) and target.get(key) != marker:
        raise Conflict("the target holds another registry's store")

    def copy(entry: Entry) -> bool:
        if target.size(entry.key) == entry.size or (data := ctx.store.get(entry.key)) is None:
            return False
        chunk = keys.parse_chunk_key(entry.key)
        if chunk and not store_chunks.matches(chunk[1], data):
            damaged.append(entry.key)
            return False
        target.put(entry.key, [data])
        return True

    # Listed first and copied last, so that no manifest arrives without its chunks.
    records, damaged, copied = list(ctx.store.list(keys.VERSIONS)), list[str](), 0
    for entries in (ctx.store.list(keys.CHUNKS), iter(records)):
        while batch := list(islice(entries, 1000)):
            copied += sum(ctx.writers.ahead(copy, batch, 8))
    if damaged:
        raise DamagedData(f"{len(damaged)} damaged chunks were left out; see `admin check --deep`")
    return copied
