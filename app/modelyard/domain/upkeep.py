"""Trash, retention, usage, and the reports of the jobs that keep a store in order."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Trashed:
    model: str
    number: int
    size: int
    trashed_at: datetime
    purge_at: datetime


@dataclass(frozen=True, slots=True)
class Retention:
    """A version is kept if either rule keeps it."""

    model: str | None
    """Null for the rule of the whole namespace, which a model's own rule replaces."""
    keep_last: int | None
    keep_days: int | None


@dataclass(frozen=True, slots=True)
class Expiring:
    versions: list[str]
    """What a retention rule would move to the trash now."""


@dataclass(frozen=True, slots=True)
class Usage:
    versions: int
    logical_bytes: int
    """What pulling every version would take."""
    trashed_bytes: int
    stored_bytes: int
    """What the store holds, the trash included."""


@dataclass(slots=True)
class Collected:
    expired_versions: list[str] = field(default_factory=list)
    """Moved to the trash by retention rules."""
    purged_versions: list[str] = field(default_factory=list)
    dead_uploads: int = 0
    objects: int = 0
    bytes: int = 0


@dataclass(slots=True)
class Checked:
    versions: int = 0
    chunks: int = 0
    problems: list[str] = field(default_factory=list)
    affected_versions: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Rebuilt:
    versions: int = 0
    """How many the catalog lacked."""
    state_changes: int = 0
    problems: list[str] = field(default_factory=list)
