"""Tokens: checking, making and revoking them. The catalog keeps only their hashes."""

import hashlib
import secrets
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta

from modelyard.catalog import events, store_link, users
from modelyard.catalog.database import Connection
from modelyard.disk import write_privately
from modelyard.domain.access import Actor, NewToken, Role, Token
from modelyard.domain.clock import now
from modelyard.domain.events import SYSTEM
from modelyard.domain.paging import Page, Window
from modelyard.errors import (
    Forbidden,
    InvalidRequest,
    InvalidSetup,
    ModelyardError,
    NotFound,
    Unauthenticated,
)
from modelyard.runtime.context import Context

ADMIN = "admin"

_USE_PRECISION = timedelta(minutes=1)


def verify(ctx: Context, token: str | None, address: str) -> users.Credential:
    if not token:
        raise Unauthenticated("send a token in the header 'Authorization: Bearer TOKEN'")
    digest = hash_secret(token)
    ctx.logins.admit(address, digest)
    with ctx.db.read() as db:
        found = users.find_by_token(db, digest)
    ctx.logins.note(address, digest, known=found is not None)
    if found is None:
        raise Unauthenticated("the token is not valid")
    accept(ctx, found)
    return found


def accept(ctx: Context, credential: users.Credential) -> Actor:
    actor, token_id, last_used_at = credential
    if actor.expires_at and actor.expires_at <= now():
        raise Unauthenticated(f"the token expired at {actor.expires_at:%F %H:%M} UTC")
    if token_id and (last_used_at is None or now() - last_used_at > _USE_PRECISION):
        ctx.later(token_id, lambda: _note_use(ctx, token_id))
    return actor


def _note_use(ctx: Context, token_id: int) -> None:
    with suppress(ModelyardError), ctx.db.write() as tx:
        users.note_use(tx, token_id)


def issue(
    tx: Connection,
    user_id: int,
    name: str,
    namespace: str | None = None,
    role: Role | None = None,
    expires_at: datetime | None = None,
    secret: str | None = None,
) -> NewToken:
    secret = secret or f"my_{secrets.token_urlsafe(32)}"
    limits = {"namespace": namespace, "role": role, "expires_at": expires_at}
    return NewToken(
        **asdict(users.add_token(tx, user_id, hash_secret(secret), name=name, **limits)),
        token=secret,
    )


def create(
    ctx: Context,
    actor: Actor,
    name: str,
    user: str | None,
    namespace: str | None,
    role: Role | None,
    expires_at: datetime | None,
) -> NewToken:
    """A token never outranks or outlives the one that made it."""
    owner = _owner(actor, user)
    if expires_at and expires_at <= now():
        raise InvalidRequest("the token would have expired already")
    limit = min(filter(None, (expires_at, actor.expires_at)), default=None)
    with ctx.db.write() as tx:
        if (user_id := users.find_id(tx, owner)) is None:
            raise NotFound(f"there is no user {owner}", missing="user")
        token = issue(tx, user_id, name, namespace, role, limit)
        events.record(tx, "token.created", actor.name, id=token.id, user=owner, name=name)
    return token


def list_tokens(ctx: Context, actor: Actor, user: str | None, window: Window) -> Page[Token]:
    owner = _owner(actor, user)
    with ctx.db.read() as db:
        return users.token_page(db, user if actor.is_admin else owner, window)


def revoke(ctx: Context, actor: Actor, token_id: int) -> None:
    _owner(actor, None)
    with ctx.db.write() as tx:
        token = users.find_token(tx, token_id)
        if not (
            token
            and (actor.is_admin or token.user == actor.name)
            and users.remove_token(tx, token_id)
        ):
            raise NotFound(f"there is no token {token_id} of yours", missing="token")
        events.record(
            tx, "token.revoked", actor.name, id=token_id, user=token.user, name=token.name
        )


def _owner(actor: Actor, user: str | None) -> str:
    if actor.narrowed:
        raise Forbidden("a narrowed token cannot manage tokens")
    if user not in (None, actor.name):
        actor.require_admin()
    return user or actor.name


def ensure_admin_token(ctx: Context, *, renew: bool = False) -> bool:
    """Make the admin's token or adopt the configured one. True if the token file holds it.

    Either replaces the token that was set in this way before. A revoked one stays revoked.
    """
    configured, file = ctx.settings.admin_token, ctx.settings.token_file
    secret = configured.get_secret_value().strip() if configured and not renew else None
    if secret is not None and not (secret.isascii() and secret.isprintable() and secret):
        raise InvalidSetup("MODELYARD_ADMIN_TOKEN must be printable ASCII")
    with ctx.db.write() as tx:
        store_link.ensure(tx)
        earlier = store_link.lock(tx).admin_token_hash
        if renew or earlier is None or (secret and hash_secret(secret) != earlier):
            if (found := users.find_by_token(tx, earlier or "")) and found.token_id:
                users.remove_token(tx, found.token_id)
            admin = users.save(tx, ADMIN, kind="person", admin=True)
            token = issue(tx, admin, "from the server's shell", secret=secret)
            events.record(tx, "token.created", SYSTEM, id=token.id, user=ADMIN, name=token.name)
            secret = token.token
            store_link.update(tx, admin_token_hash=hash_secret(secret))
        if secret:
            write_privately(file, f"{secret}\n")  # Before the commit, or a crash could lose it.
        return file.is_file() and bool(
            users.find_by_token(tx, hash_secret(file.read_text().strip()))
        )


def hash_secret(secret: str) -> str:
    # Tokens are long and random, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
