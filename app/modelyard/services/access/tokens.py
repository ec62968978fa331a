"""Tokens: checking, making and revoking them. The catalog keeps only their hashes."""

import hashlib
import secrets
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

from modelyard.catalog import events, store_link, users
from modelyard.catalog.database import Connection
from modelyard.disk import write_privately
from modelyard.domain.access import Actor, NewToken, Role, Token, group_name
from modelyard.domain.clock import now
from modelyard.domain.events import SYSTEM
from modelyard.domain.paging import Page, Window
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.errors import (
    CatalogMismatch,
    Forbidden,
    InvalidRequest,
    InvalidSetup,
    ModelyardError,
    NotFound,
    Unauthenticated,
    Unavailable,
)
from modelyard.runtime.context import Context, log
from modelyard.services.access import permissions
from modelyard.services.access.changes import changing_access

ADMIN = "admin"

_USE_PRECISION = timedelta(minutes=1)
_SHORTEST, _FEWEST_DIFFERENT = 20, 8  # Characters in a token that a person chose.


def verify(ctx: Context, token: str | None, address: str) -> Actor:
    if not token:
        raise Unauthenticated("send a token in the header 'Authorization: Bearer TOKEN'")
    digest = hash_secret(token)
    ctx.logins.admit(address, digest)
    with ctx.db.read(urgent=True) as db:
        found = users.find_by_token(db, digest)
    ctx.logins.note(address, digest, known=found is not None)
    if found is None:
        raise Unauthenticated("the token is not valid", ended="token")
    return accept(ctx, found)


def accept(ctx: Context, credential: users.Credential) -> Actor:
    if credential.fault == store_link.STALE:
        raise Unavailable(f"{credential.fault}; the server is catching up")
    if credential.fault == store_link.UNCLAIMED:  # Or every model would seem not to exist.
        raise CatalogMismatch(
            f"{credential.fault}; check both URLs, or run `modelyard admin rebuild`"
        )
    actor, last_used_at = credential.actor, credential.last_used_at
    if actor.expires_at and actor.expires_at <= now():
        raise Unauthenticated(
            f"the token expired at {actor.expires_at:%F %H:%M} UTC", ended="token"
        )
    unnoted = last_used_at is None or now() - last_used_at > _USE_PRECISION
    if unnoted and (token_id := actor.token_id):
        ctx.later(token_id, lambda: _note_use(ctx, token_id))
    return _with_groups(ctx, credential)


def refresh(ctx: Context, db: Connection, actor: Actor) -> Actor:
    """For work that has outlasted its request's start. A token that has only expired may finish."""
    if (credential := users.find_again(db, actor)) is None:
        raise Unauthenticated("the token was revoked meanwhile")
    return _with_groups(ctx, credential)


def _with_groups(ctx: Context, credential: users.Credential) -> Actor:
    actor = credential.actor
    return replace(actor, admin=True) if makes_admin(ctx, credential.groups) else actor


def makes_admin(ctx: Context, groups: list[str]) -> bool:
    chosen = ctx.settings.oidc_admin_group
    return chosen is not None and group_name(chosen) in groups


def _note_use(ctx: Context, token_id: int) -> None:
    with suppress(ModelyardError), ctx.db.write() as tx:
        users.note_use(tx, token_id)


def issue(
    tx: Connection, user_id: int, name: str, secret: str | None = None, **fields: Any
) -> NewToken:
    secret = secret or f"my_{secrets.token_urlsafe(32)}"
    token = users.add_token(tx, user_id, hash_secret(secret), name=name, **fields)
    return NewToken(**asdict(token), token=secret)


def end(tx: Connection, by: str, ended: list[Token]) -> None:
    """Every token that is taken away ends here."""
    for token in ended:
        users.remove_token(tx, token.id)
        events.record(tx, "token.revoked", by, id=token.id, user=token.user, name=token.name)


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
    limits = {"namespace": namespace, "role": role, "expires_at": limit}
    with changing_access(ctx, actor) as tx:
        if (user_id := users.find_id(tx, owner)) is None:
            raise NotFound(f"there is no user {owner}", missing="user")
        if namespace:
            permissions.namespace(tx, actor, Role.READER, namespace)
        token = issue(
            tx, user_id, name, None, created_by=actor.name, parent_id=actor.token_id, **limits
        )
        events.record(tx, "token.created", actor.name, id=token.id, user=owner, name=name)
    return replace(token, shortened=limit != expires_at)


def list_tokens(ctx: Context, actor: Actor, user: str | None, window: Window) -> Page[Token]:
    owner = _owner(actor, user)
    with ctx.db.read() as db:
        return users.token_page(db, user if actor.is_admin else owner, window)


def get_token(ctx: Context, actor: Actor, token_id: int) -> Token:
    with ctx.db.read() as db:
        return _managed(db, actor, token_id)


def dependents(ctx: Context, actor: Actor, token_id: int) -> list[Token]:
    """The other tokens that would end with one, as far as the actor may see them."""
    with ctx.db.read() as db:
        family = users.token_family(db, _managed(db, actor, token_id).id)
    return [token for token in family if token.id != token_id and _may_see(actor, token)]


def revoke(
    ctx: Context, actor: Actor, token_id: int, expected: Precondition = UNCONDITIONAL
) -> None:
    with changing_access(ctx, actor) as tx:
        expected.check(f"the token {token_id}", _managed(tx, actor, token_id))
        end(tx, actor.name, users.token_family(tx, token_id))


def _managed(db: Connection, actor: Actor, token_id: int) -> Token:
    _owner(actor, None)
    token = users.find_token(db, token_id)
    if not (token and _may_see(actor, token)):
        raise NotFound(f"there is no token {token_id} of yours", missing="token")
    return token


def _may_see(actor: Actor, token: Token) -> bool:
    return actor.is_admin or token.user == actor.name


def _owner(actor: Actor, user: str | None) -> str:
    if actor.narrowed:
        raise Forbidden("a narrowed token cannot manage tokens")
    if user not in (None, actor.name):
        actor.require_admin()
    return user or actor.name


def ensure_admin_token(ctx: Context, *, renew: bool = False, keep: bool = False) -> bool:
    """Make the admin's token or adopt the configured one. True if the token file holds it.

    Either revokes the token that was set in this way before and, unless told to `keep` them, the
    tokens that it made. A revoked one stays revoked.
    """
    configured, file = ctx.settings.admin_token, ctx.settings.token_file
    secret = configured.get_secret_value().strip() if configured and not renew else None
    if secret is not None:
        _check_chosen(secret)
    with ctx.db.write() as tx:
        users.lock(tx)
        store_link.ensure(tx)
        earlier = store_link.lock(tx).admin_token_hash
        saved = file.read_text().strip() if file.is_file() else ""
        weak = hash_secret(saved) == earlier and _guessable(saved)  # It was once configured.
        if renew or weak or earlier is None or (secret and hash_secret(secret) != earlier):
            if earlier:
                _revoke_replaced(tx, earlier, keep)
            admin = users.save(tx, ADMIN, kind="person", admin=True)
            token = issue(tx, admin, "from the server's shell", secret=secret)
            events.record(tx, "token.created", SYSTEM, id=token.id, user=ADMIN, name=token.name)
            secret = token.token
            store_link.update(tx, admin_token_hash=hash_secret(secret))
        if secret:
            write_privately(file, f"{secret}\n")  # Before the commit, or a crash could lose it.
        return users.find_by_token(tx, hash_secret(secret or saved)) is not None


def _check_chosen(secret: str) -> None:
    if not (secret.isascii() and secret.isprintable()):
        raise InvalidSetup("MODELYARD_ADMIN_TOKEN must be printable ASCII")
    if _guessable(secret):
        raise InvalidSetup(
            f"MODELYARD_ADMIN_TOKEN could be guessed; it needs {_SHORTEST} or more random "
            "characters, such as `openssl rand -hex 32` prints"
        )


def _guessable(secret: str) -> bool:
    return len(secret) < _SHORTEST or len(set(secret)) < _FEWEST_DIFFERENT


def _revoke_replaced(tx: Connection, token_hash: str, keep: bool) -> None:
    if (found := users.find_by_token(tx, token_hash)) and found.actor.token_id:
        replaced, *made = users.token_family(tx, found.actor.token_id)
        end(tx, SYSTEM, [replaced] if keep else [replaced, *made])
        if made and not keep:
            log.warning("%d tokens that the old admin token made have ended with it", len(made))


def hash_secret(secret: str) -> str:
    # Tokens are long and random, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
