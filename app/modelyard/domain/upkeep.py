"""The reports of the jobs that keep a registry in order."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Collected:
    expired_versions: list[str] = field(default_factory=list)
    """Moved to the trash by retention rules."""
    purged_versions: list[str] = field(default_factory=list)
    dead_uploads: int = 0
    objects: int = 0
    bytes: int = 0
    problems: list[str] = field(default_factory=list)
    """Why something was left alone."""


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
    events: int = 0
    """How many the journal had that the catalog lacked."""
    problems: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    """What the store does not hold, because it is secret."""


@dataclass(slots=True)
class Reinspected:
    versions: dict[str, str] = field(default_factory=dict)
    """The format of each version that was read."""
    problems: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Copied:
    objects: int = 0
    kept_versions: list[str] = field(default_factory=list)
    """Purged in the store, and still whole in the copy."""
    problems: list[str] = field(default_factory=list)
