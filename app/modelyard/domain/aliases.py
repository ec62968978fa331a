"""Aliases, and the record of their moves."""

from dataclasses import dataclass, field
from datetime import datetime

from modelyard.domain.events import Event
from modelyard.domain.gates import Check


@dataclass(frozen=True, slots=True)
class Move:
    alias: str
    previous: int | None
    version: int | None
    """Null where the alias was removed."""
    actor: str
    reason: str
    time: datetime
    rollback: bool = False
    overridden: list[Check] = field(default_factory=list)
    """The rules that failed, if a maintainer overrode them."""
    approvers: list[str] = field(default_factory=list)
    """Whose approvals the version had at that time."""

    @property
    def overrode(self) -> list[str]:
        return [check.rule for check in self.overridden]

    @classmethod
    def of(cls, event: Event) -> "Move":
        """The move that an `alias.moved` or `alias.removed` event tells of."""
        said, removed = event.data, event.type == "alias.removed"
        return cls(
            said["alias"],
            event.version if removed else said["previous"],
            None if removed else event.version,
            event.actor,
            said["reason"],
            event.time,
            said.get("rollback", False),
            [Check(**check) for check in said.get("overridden", ())],
            said.get("approvers", []),
        )


@dataclass(frozen=True, slots=True)
class Promotion:
    alias: str
    previous: int | None
    version: int
    moved: bool
    """False for a dry run, and where the alias was there already."""
    checks: list[Check]
    revision: str = ""
    """Send a dry run's as If-Match, and the move is made only if it would be just as shown."""
