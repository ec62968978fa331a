"""Rules that move old versions to the trash."""

from dataclasses import dataclass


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
