"""What changed between two versions, from their descriptions alone."""

from modelyard.domain.diff.changes import Diff, Movement, Snapshot
from modelyard.domain.diff.comparison import compare

__all__ = ["Diff", "Movement", "Snapshot", "compare"]
