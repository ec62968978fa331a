"""Who is calling, and what they may do."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from typing import Literal

from modelyard.errors import Forbidden, InvalidRequest

UserKind = Literal["person", "service"]

LONGEST_CLAIM = 500


class Role(str, Enum):
    READER = "reader"
    WRITER = "writer"
    MAINTAINER = "maintainer"

    def __str__(self) -> str:
        return str(self.value)

    @property
    def rank(self) -> int:
        return _RANKS[self]

    def covers(self, other: "Role") -> bool:
        return _RANKS[self] >= _RANKS[other]


_RANKS = {role: rank for rank, role in enumerate(Role)}


@dataclass(frozen=True, slots=True)
class Actor:
    """A user, as far as the token in use lets them act."""

    id: int
    name: str
    kind: UserKind
    admin: bool
    memberships: dict[str, Role] = field(default_factory=dict)
    only_namespace: str | None = None
    at_most: Role | None = None
    expires_at: datetime | None = None
    token_id: int | None = None
    """None after single sign-on."""

    @property
    def narrowed(self) -> bool:
        return bool(self.only_namespace or self.at_most)

    @property
    def is_admin(self) -> bool:
        return self.admin and not self.narrowed

    def reaches(self, namespace: str) -> bool:
        return self.only_namespace in (None, namespace)

    def has(self, role: Role, namespace: str) -> bool:
        own = Role.MAINTAINER if self.admin else self.memberships.get(namespace)
        held = own is not None and own.covers(role) and (self.at_most or own).covers(role)
        return held and self.reaches(namespace)

    def require_admin(self) -> None:
        if not self.is_admin:
            raise Forbidden("this takes an admin, with a token that is not narrowed")


@dataclass(frozen=True, slots=True)
class User:
    name: str
    kind: UserKind
    admin: bool
    email: str | None
    created_at: datetime
    issuer: str | None
    subject: str | None
    """With the issuer, who they are to the identity provider."""
    groups: list[str] | None
    """As of their last single sign-on."""


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    user: str
    name: str
    namespace: str | None
    role: Role | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    """To the minute."""
    created_by: str | None


@dataclass(frozen=True, slots=True)
class NewToken(Token):
    token: str
    """Shown only this once."""
    shortened: bool = False
    """Whether it expires sooner than was asked, because the token that made it does."""


@dataclass(frozen=True, slots=True)
class Namespace:
    name: str
    open: bool
    """Whether everyone who is signed in may read it."""
    quota: int | None
    """The most that `Usage.quota_bytes` may be."""
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Member:
    user: str
    role: Role


@dataclass(frozen=True, slots=True)
class GroupRole:
    group: str
    role: Role


def group_name(text: str) -> str:
    """Keycloak writes a group as a path, such as /research/vision."""
    return text.strip().lstrip("/")


def parse_group(text: str) -> str:
    name = group_name(text)
    if not (0 < len(name) <= LONGEST_CLAIM and name.isprintable()):
        raise InvalidRequest(f"a group's name is one line of 1 to {LONGEST_CLAIM} characters")
    if {".", ".."} & set(name.split("/")):  # In a URL, it would lead to another route.
        raise InvalidRequest(f"{name!r} cannot be a group's name")
    return name


@dataclass(frozen=True, slots=True)
class Issuer:
    name: str
    url: str


@dataclass(frozen=True, slots=True)
class TrustRule:
    name: str
    issuer: str
    audience: str
    claims: dict[str, str]
    """What the token must say. `*` stands for any text."""
    role: Role


@dataclass(frozen=True, slots=True)
class Usage:
    versions: int
    logical_bytes: int
    """What pulling every version would take."""
    trashed_bytes: int
    stored_bytes: int
    """What the store holds after packing, the trash included."""
    quota_bytes: int = 0
    """The distinct chunks before packing, which is what a quota counts."""
