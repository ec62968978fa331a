"""Enters a pending version's layers and tensors in batches, so that no transaction is long."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from modelyard.catalog import contents
from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.search import moment, term_hash
from modelyard.catalog.tables import layers, reservations, tensors, terms
from modelyard.domain.clock import now
from modelyard.domain.description import Description
from modelyard.domain.search import content_terms
from modelyard.domain.versions import Version

BATCH = 2000

Batch = dict[sa.Table, list[dict[str, Any]]]


def batches(version_id: int, version: Version, description: Description) -> Iterator[Batch]:
    """Each is made as it is asked for, which is between the transactions."""
    bare = replace(description, layers=[], tensors=[])
    entered = content_terms(version, bare)
    owner = {"version_id": version_id, "moment": moment(version.created_at)}
    for start in range(0, max(len(description.layers), len(description.tensors)), BATCH):
        span = slice(start, start + BATCH)
        part = replace(bare, layers=description.layers[span], tensors=description.tensors[span])
        hashes = sorted(map(term_hash, content_terms(version, part) - entered))
        yield {
            layers: contents.layer_rows(version_id, part, start),
            tensors: contents.tensor_rows(version_id, version, part, start),
            terms: [owner | {"hash": each} for each in hashes],
        }


def add(tx: Connection, version_id: int, batch: Batch) -> bool:
    """False if the reservation has ended. It is renewed, so that it does not look abandoned."""
    renewal = reservations.update().filter_by(version_id=version_id).values(made_at=now())
    if not tx.execute(renewal).rowcount:
        return False
    for table, rows in batch.items():
        if rows:  # Two batches can have a term in common.
            tx.execute(upsert(tx, table).on_conflict_do_nothing(), rows)
    return True
