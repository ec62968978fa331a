"""Signs browsers in. Each gets a secret of its own, which ends with the token that it came from."""

import secrets
from datetime import datetime, timedelta

from modelyard.catalog import sign_ins, users
from modelyard.domain.access import Actor
from modelyard.domain.clock import now
from modelyard.errors import Unauthenticated
from modelyard.runtime.context import Context
from modelyard.services.access import identities, tokens
from modelyard.services.access.changes import changing_access
from modelyard.services.access.tokens import hash_secret

LINK_TIME = timedelta(minutes=30)


def authenticate(ctx: Context, secret: str) -> Actor:
    with ctx.db.read(urgent=True) as db:
        found = sign_ins.find(db, hash_secret(secret))
    if found is None:
        raise Unauthenticated("you are no longer signed in")
    return tokens.accept(ctx, found)


def with_token(ctx: Context, token: str, address: str) -> str:
    return _begin(ctx, tokens.verify(ctx, token, address))


def with_identity(ctx: Context, person: identities.Person) -> str:
    """For a person whom the identity provider vouches for."""
    secret = secrets.token_urlsafe(32)
    with ctx.db.write() as tx:
        user_id = identities.admit(ctx, tx, person)
        sign_ins.add(tx, hash_secret(secret), user_id, None, _end(ctx), link=False)
    return secret


def admin_link(ctx: Context) -> str:
    """A code that signs one browser in with the token in the token file."""
    token = ctx.settings.token_file.read_text().strip()
    with ctx.db.read() as db:
        found = users.find_by_token(db, hash_secret(token))
    if found is None:
        raise Unauthenticated("the token file's token is not valid")
    return _begin(ctx, found.actor, link=True)


def with_link(ctx: Context, code: str) -> str:
    secret = secrets.token_urlsafe(32)
    with ctx.db.write() as tx:
        if not sign_ins.redeem(tx, hash_secret(code), hash_secret(secret), _end(ctx)):
            raise Unauthenticated("this link was used or has expired; sign in with a token")
    return secret


def sign_out(ctx: Context, secret: str) -> None:
    with ctx.db.write() as tx:
        sign_ins.remove(tx, hash_secret(secret))


def _begin(ctx: Context, actor: Actor, *, link: bool = False) -> str:
    secret, until = secrets.token_urlsafe(32), now() + LINK_TIME if link else _end(ctx)
    with changing_access(ctx, actor) as tx:
        sign_ins.add(tx, hash_secret(secret), actor.id, actor.token_id, until, link=link)
    return secret


def _end(ctx: Context) -> datetime:
    return now() + timedelta(hours=ctx.settings.sign_in_hours)
