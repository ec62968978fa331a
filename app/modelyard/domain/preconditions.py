"""A change applies to the state that its author saw, or it is refused.

Every record that can be changed has a revision, a short digest of its state. The API gives it as
an ETag, and takes it back in If-Match.
"""

import hashlib
from dataclasses import dataclass

from pydantic_core import to_json

from modelyard.domain.access import Token
from modelyard.domain.trash import Trashed
from modelyard.domain.versions import Model, Version
from modelyard.errors import PreconditionFailed

ANY = "*"


def revision(record: object) -> str:
    """It leaves out what changes by itself, such as the time of a token's last use."""
    match record:
        case Version():
            record = record.id, record.description, record.tags, record.metrics
        case Model():
            record = record.name, record.description, record.tags, record.latest
        case Trashed():
            record = record.trashed_at
        case Token():
            record = record.id
    return hashlib.blake2b(to_json(record), digest_size=12).hexdigest()


@dataclass(frozen=True, slots=True)
class Precondition:
    one_of: frozenset[str] | None = None
    """The record must exist, with one of these revisions. ANY stands for all."""
    none_of: frozenset[str] = frozenset()
    """The record must have none of these. With ANY, it must not exist yet."""

    def check(self, what: str, record: object | None, *views: object) -> None:
        """Call it in the transaction of the change, with the record locked.

        `record` is None if there is none yet. `views` are other records that show the same state.
        """
        if self == UNCONDITIONAL:
            return
        present = set(map(revision, views)) | (set() if record is None else {ANY, revision(record)})
        if present & self.none_of:
            raise PreconditionFailed(f"{what} exists already")
        if self.one_of is not None and not present & self.one_of:
            happened = "was changed or removed" if record is None else "has changed"
            raise PreconditionFailed(f"{what} {happened} since you last saw it; look again")


UNCONDITIONAL = Precondition()
