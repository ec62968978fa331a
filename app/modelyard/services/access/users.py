"""People and service accounts."""

from typing import Any

from modelyard.catalog import events, sign_ins, users
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Token, User
from modelyard.domain.names import parse_name
from modelyard.domain.options import parse_text
from modelyard.domain.paging import Page, Window
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.errors import Conflict, InvalidRequest, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import tokens
from modelyard.services.access.changes import changing_access
from modelyard.services.aliases import approvals

_IDENTITY = ("email", "subject")  # By these, single sign-on lets someone in as the user.
_UNBOUND = dict.fromkeys(("subject", "groups", "groups_until"))


def set_user(
    ctx: Context,
    actor: Actor,
    spelling: str,
    changes: dict[str, Any],
    expected: Precondition = UNCONDITIONAL,
) -> User:
    actor.require_admin()
    name = parse_name("user name", spelling)
    if name == actor.name and changes.get("admin") is False:
        raise Conflict("you cannot take the admin right from yourself")
    with changing_access(ctx, actor) as tx:
        present = users.find(tx, name=name)
        expected.check(f"the user {name}", present)
        new = {k: v for k, v in changes.items() if not present or v != getattr(present, k)}
        if present and expected.one_of is None:
            _refuse_takeover(actor, present, spelling, changes, new)
        _refuse_shared(ctx, tx, new)
        rebound = any(key in new for key in _IDENTITY)
        if rebound and ("subject" in new or "subject" not in changes):
            # Whoever signed in under the old email or subject is let go.
            new = _UNBOUND | {"issuer": _issuer(ctx) if new.get("subject") else None} | new
        user_id = users.save(tx, name, **new)
        if rebound:
            sign_ins.end_single_sign_on(tx, user_id)
        if present and new.get("admin") is False:
            tokens.end(tx, actor.name, users.tokens_given_by(tx, name))
        return record_user(tx, actor.name, user_id, present)


def _refuse_takeover(
    actor: Actor, present: User, spelling: str, given: dict[str, Any], new: dict[str, Any]
) -> None:
    """Whoever means to add a person must not hand them a namesake's account."""
    let_in = present.name != actor.name and any(map(new.get, _IDENTITY))
    same_person = any(given.get(key) and key not in new for key in _IDENTITY)
    if let_in or (spelling.strip() != present.name and not same_person):
        known_as = f", as {present.email}" if present.email else ""
        raise Conflict(
            f"the user {present.name} exists already{known_as}; give a new person another name, "
            "or change this user with `users set --existing` or If-Match"
        )


def _refuse_shared(ctx: Context, tx: Connection, new: dict[str, Any]) -> None:
    if (email := new.get("email")) and (other := users.find(tx, email=email)):
        raise Conflict(f"the user {other.name} has the address {email}")
    subject = new.get("subject")
    if subject and (other := users.find(tx, issuer=_issuer(ctx), subject=subject)):
        raise Conflict(f"the user {other.name} has the subject {subject}")


def _issuer(ctx: Context) -> str:
    if not ctx.settings.oidc_issuer:
        raise InvalidRequest("a subject needs single sign-on, which is not set up")
    return ctx.settings.oidc_issuer.rstrip("/")


def record_user(tx: Connection, by: str, user_id: int, before: User | None) -> User:
    def facts(user: User) -> dict[str, Any]:
        return {key: getattr(user, key) for key in ("kind", "admin", "email", "subject", "groups")}

    user = users.get(tx, user_id)
    events.record(
        tx, "user.set", by, user=user.name, **facts(user), before=before and facts(before)
    )
    return user


def remove_user(
    ctx: Context, actor: Actor, name: str, expected: Precondition = UNCONDITIONAL
) -> None:
    """With their roles, approvals and `dependents`. What they did stays on record."""
    actor.require_admin()
    if name == actor.name:
        raise Conflict("you cannot remove yourself")
    with changing_access(ctx, actor) as tx:
        expected.check(f"the user {name}", users.find(tx, name=name))
        user_id = find_user(tx, name)
        tokens.end(tx, actor.name, users.tokens_of(tx, name))
        approvals.withdraw_all(tx, actor.name, name)
        users.remove(tx, user_id)
        events.record(tx, "user.removed", actor.name, user=name)


def dependents(ctx: Context, actor: Actor, name: str) -> list[Token]:
    """The tokens that would end with a user."""
    actor.require_admin()
    with ctx.db.read() as db:
        find_user(db, name)
        return users.tokens_of(db, name)


def get_user(ctx: Context, actor: Actor, name: str) -> User:
    actor.require_admin()
    with ctx.db.read() as db:
        if user := users.find(db, name=name):
            return user
    raise _missing(name)


def list_users(ctx: Context, actor: Actor, window: Window, search: str = "") -> Page[User]:
    actor.require_admin()
    words = parse_text("search", search, longest=200).lower().split()
    with ctx.db.read() as db:
        return users.page(db, window, words)


def find_user(db: Connection, name: str) -> int:
    if (user_id := users.find_id(db, name)) is None:
        raise _missing(name)
    return user_id


def _missing(name: str) -> NotFound:
    return NotFound(f"there is no user {name}", missing="user")
