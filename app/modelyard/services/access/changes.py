"""The transaction in which access is given or taken away."""

from collections.abc import Iterator
from contextlib import contextmanager

from modelyard.catalog import users
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor
from modelyard.errors import Unauthenticated
from modelyard.runtime.context import Context


@contextmanager
def changing_access(ctx: Context, actor: Actor) -> Iterator[Connection]:
    """One at a time, and only for a caller who was not revoked while the request waited."""
    with ctx.db.write() as tx:
        users.lock(tx)
        revoked = actor.token_id is not None and not users.find_token(tx, actor.token_id)
        if revoked or users.find_id(tx, actor.name) != actor.id:
            raise Unauthenticated("the token is not valid")
        yield tx
