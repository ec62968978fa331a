"""Who is calling, and what they may do."""

from dataclasses import dataclass

from modelyard.errors import Forbidden


@dataclass(frozen=True, slots=True)
class Actor:
    id: int
    name: str
    admin: bool

    def require_admin(self) -> None:
        if not self.admin:
            raise Forbidden(f"{self.name} is not an admin")
