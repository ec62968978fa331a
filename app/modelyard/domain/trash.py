"""Versions that were deleted, and can still be brought back."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Trashed:
    model: str
    number: int
    size: int
    trashed_at: datetime
    purge_at: datetime
