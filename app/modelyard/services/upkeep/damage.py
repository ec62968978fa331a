"""What happens when damage is found, by a download or by a check."""

from contextlib import suppress

from modelyard.catalog import chunks
from modelyard.errors import ModelyardError
from modelyard.runtime.context import Context, log


def report_damage(ctx: Context, namespace: str, name: str, fault: str) -> None:
    log.error("the chunk %s of %s is %s", name, namespace, fault)
    with suppress(ModelyardError), ctx.db.write() as tx:
        chunks.mark_damaged(tx, namespace, name)
