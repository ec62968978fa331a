"""Tokens: checking one, and making the first."""

import hashlib
import os
import secrets
from pathlib import Path

from modelyard.catalog import users
from modelyard.domain.access import Actor
from modelyard.errors import InvalidSetup, Unauthenticated
from modelyard.services.context import Context

ADMIN = "admin"
_FIRST_TOKEN = "first"


def authenticate(ctx: Context, token: str | None) -> Actor:
    if not token:
        raise Unauthenticated("send a token in the header 'Authorization: Bearer TOKEN'")
    with ctx.db.read() as db:
        actor = users.find_by_token(db, _hash(token))
    if actor is None:
        raise Unauthenticated("the token is not valid")
    return actor


def ensure_admin_token(ctx: Context) -> bool:
    """Make the admin's token, or adopt the configured one. True if the token file holds it."""
    configured, file = ctx.settings.admin_token, ctx.settings.token_file
    token = configured.get_secret_value().strip() if configured else None
    if token is not None and not (token.isascii() and token.isprintable() and token):
        raise InvalidSetup("MODELYARD_ADMIN_TOKEN must be printable ASCII")
    with ctx.db.write() as tx:
        admin = users.lock_admin(tx, ADMIN)
        known = users.token_hashes(tx, admin, _FIRST_TOKEN)
        token = token or (None if known else f"my_{secrets.token_urlsafe(32)}")
        if token:
            # Saved before the commit, so that a crash cannot leave a token that nobody has.
            _save_privately(file, token)
            if _hash(token) not in known:
                users.replace_token(tx, admin, _FIRST_TOKEN, _hash(token))
            return True
    return file.is_file() and _hash(file.read_text().strip()) in known


def _hash(token: str) -> str:
    # Tokens are long and random, so a slow or salted hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


def _save_privately(file: Path, token: str) -> None:
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as stream:
        os.fchmod(stream.fileno(), 0o600)
        stream.write(f"{token}\n")
        stream.flush()
        os.fsync(stream.fileno())
