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
