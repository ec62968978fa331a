"""What client and server tell each other in an upload session."""

from dataclasses import dataclass

from modelyard.domain.chunks import Extent
from modelyard.domain.versions import Version


@dataclass(frozen=True, slots=True)
class Layout:
    """Files as runs of chunks. Chunks go by their BLAKE3 digests."""

    chunks: dict[str, int]
    """The size of each."""
    files: dict[str, list[Extent]]


@dataclass(frozen=True, slots=True)
class Upload:
    id: str
    missing: list[str]
    """The chunks to send."""


@dataclass(frozen=True, slots=True)
class Commit:
    version: Version | None
    """Null while the server is at work; ask again."""
    created: bool = False
