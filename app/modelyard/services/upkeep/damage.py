"""What happens when damage is found, whether by a download, a check or a scrub."""

from contextlib import suppress

import prometheus_client as prometheus

from modelyard.catalog import chunks, events, garbage
from modelyard.catalog.database import Connection
from modelyard.domain.events import SYSTEM
from modelyard.errors import ModelyardError
from modelyard.runtime.context import Context, log
from modelyard.store.chunks import describe

_FOUND = prometheus.Counter("modelyard_damage_found", "Findings of damaged data", ["kind"])
_NAMED_VERSIONS = 100


def report_damage(ctx: Context, namespace: str, name: str, fault: str) -> None:
    """Mark a chunk, so that the next push of its bytes writes it again."""
    problem = f"{describe(namespace, name)} is {fault}"
    log.error("%s", problem)
    with suppress(ModelyardError), ctx.db.write() as tx:
        chunk_id = chunks.set_stored(tx, namespace, name, False)
        if chunk_id and (users := list(garbage.users_of(tx, chunk_id))):
            _record(tx, "chunk", namespace, problem, users)


def report_problem(
    ctx: Context, kind: str, namespace: str | None, problem: str, versions: list[str]
) -> None:
    log.error("%s", problem)
    with ctx.db.write() as tx:
        _record(tx, kind, namespace, problem, versions)


def _record(
    tx: Connection, kind: str, namespace: str | None, problem: str, versions: list[str]
) -> None:
    _FOUND.labels(kind).inc()
    facts = {"kind": kind, "problem": problem, "versions": versions[:_NAMED_VERSIONS]}
    events.record(tx, "damage.found", SYSTEM, namespace, **facts)
