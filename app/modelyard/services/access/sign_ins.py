"""Signs browsers in. Each gets a secret of its own, which ends with the token that it came from."""

import secrets
from datetime import datetime, timedelta

from modelyard.catalog import sign_ins, users
from modelyard.domain.access import Actor
from modelyard.domain.clock import now
from modelyard.errors import Unauthenticated
from modelyard.runtime.context import Context
from modelyard.services.access import tokens
from modelyard.services.access.tokens import hash_secret

LINK_TIME = timedelta(minutes=30)


def authenticate(ctx: Context, secret: str) -> Actor:
    with ctx.db.read() as db:
        found = sign_ins.find(db, hash_secret(secret))
    if found is None:
        raise Unauthenticated("you are no longer signed in")
    return tokens.accept(ctx, found)


def with_token(ctx: Context, token: str, address: str) -> str:
    actor, token_id, _ = tokens.verify(ctx, token, address)
    return _begin(ctx, actor.id, token_id)


def with_email(ctx: Context, email: str) -> str:
    """For an address that the identity provider vouches for."""
    with ctx.db.read() as db:
        # Unicode has letters that fold to ASCII ones, and they are other people's addresses.
        name = users.name_by_email(db, email.lower() if email.isascii() else email)
        user_id = users.find_id(db, name) if name else None
    if user_id is None:
        raise Unauthenticated(f"no user has the address {email}; an admin can add it")
    return _begin(ctx, user_id, None)


def admin_link(ctx: Context) -> str:
    """A code that signs one browser in with the token in the token file."""
    actor, token_id, _ = tokens.verify(ctx, ctx.settings.token_file.read_text().strip(), "")
    return _begin(ctx, actor.id, token_id, link=True)


def with_link(ctx: Context, code: str) -> str:
    secret = secrets.token_urlsafe(32)
    with ctx.db.write() as tx:
        if not sign_ins.redeem(tx, hash_secret(code), hash_secret(secret), _end(ctx)):
            raise Unauthenticated("this link was used or has expired; sign in with a token")
    return secret


def sign_out(ctx: Context, secret: str) -> None:
    with ctx.db.write() as tx:
        sign_ins.remove(tx, hash_secret(secret))


def _begin(ctx: Context, user_id: int, token_id: int | None, *, link: bool = False) -> str:
    secret, until = secrets.token_urlsafe(32), now() + LINK_TIME if link else _end(ctx)
    with ctx.db.write() as tx:
        sign_ins.add(tx, hash_secret(secret), user_id, token_id, until, link=link)
    return secret


def _end(ctx: Context) -> datetime:
    return now() + timedelta(hours=ctx.settings.sign_in_hours)
