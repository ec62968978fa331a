"""Versions that were deleted, and can still be brought back."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Trashed:
    model: str
    number: int
    size: int
    trashed_at: datetime
    purge_at: datetime
    deleted_by: str | None = None


@dataclass(frozen=True, slots=True)
class TrashFilter:
    model: str | None = None
    namespace: str | None = None
    deleted_by: str | None = None
    words: list[str] = field(default_factory=list)
    """To find in the model's name."""
