"""Which user a person from the identity provider is.

Only the issuer and the subject identify someone for good. An email address can pass to another
person, so it finds a user once, and only if the provider has verified it.
"""

import re
import unicodedata
from datetime import timedelta
from itertools import count
from typing import NamedTuple

from modelyard.catalog import groups, users
from modelyard.catalog.database import Connection
from modelyard.domain.access import User
from modelyard.domain.clock import now
from modelyard.domain.events import SYSTEM
from modelyard.errors import Unauthenticated
from modelyard.runtime.context import Context
from modelyard.services.access import tokens
from modelyard.services.access.users import record_user


class Person(NamedTuple):
    issuer: str
    subject: str
    email: str | None
    """Only a verified one."""
    groups: list[str]
    called: str
    """What to name a new user after. It proves nothing."""


def admit(ctx: Context, tx: Connection, person: Person) -> int:
    """The id of the person's user. One is made for a person whom a group gives access."""
    users.lock(tx)
    identity = {"issuer": person.issuer, "subject": person.subject}
    until = now() + timedelta(days=ctx.settings.oidc_group_days)
    fields = {**identity, "groups": person.groups, "groups_until": until}
    by_email = users.find(tx, email=person.email) if person.email else None
    user = users.find(tx, **identity)
    if user is None and by_email and by_email.issuer != person.issuer:
        user = by_email
    if user is None:
        if not (tokens.makes_admin(ctx, person.groups) or groups.have_a_role(tx, person.groups)):
            raise Unauthenticated(_refusal(person, by_email))
        email = None if by_email else person.email
        user_id = users.save(tx, _free_name(tx, person.called), email=email, **fields)
    else:
        user_id = users.save(tx, user.name, **fields)
        was_admin = tokens.makes_admin(ctx, user.groups or [])
        if was_admin and not (user.admin or tokens.makes_admin(ctx, person.groups)):
            tokens.end(tx, SYSTEM, users.tokens_given_by(tx, user.name))
    if users.get(tx, user_id) != user:
        record_user(tx, SYSTEM, user_id, user)
    return user_id


def _refusal(person: Person, by_email: User | None) -> str:
    if by_email:
        cause = f"the address {person.email} belongs to a user who signs in as someone else"
    elif person.email:
        cause = f"no user has the address {person.email}"
    else:
        cause = "the identity provider gave no verified email address"
    return (
        f"{cause}, and you are in no group that has a role; "
        f"an admin can add you by your subject, which is {person.subject}"
    )


def _free_name(tx: Connection, called: str) -> str:
    letters = unicodedata.normalize("NFKD", called.partition("@")[0]).encode("ascii", "ignore")
    stem = "-".join(re.findall("[a-z0-9]+", letters.decode().lower()[:64])) or "user"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    # The server's shell makes whoever is called admin an admin.
    return next(name for name in names if name != tokens.ADMIN and not users.find_id(tx, name))
