"""Enters a version in the catalog, for a push and for a rebuild alike."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime

from pydantic_core import to_json

from modelyard.catalog import chunks, contents, lineage, reservations, search, trash
from modelyard.catalog.chunks import Chunk
from modelyard.catalog.database import Connection
from modelyard.domain.chunks import Extent
from modelyard.domain.description import Description
from modelyard.domain.names import ModelName
from modelyard.domain.options import PushOptions
from modelyard.domain.versions import Verdict, Version, files_digest
from modelyard.formats import Inspection


@dataclass(frozen=True)
class Draft:
    version: Version
    options: PushOptions
    description: Description
    chosen: list[str]

    @classmethod
    def of(
        cls,
        model: ModelName,
        verdict: Verdict,
        inspection: Inspection,
        options: PushOptions,
        author: str,
        public_id: str,
        created_at: datetime,
    ) -> "Draft":
        said: tuple[str, ...] = ("label", "description", "tags", "metrics", "source", "derivation")
        said += ("origin", "empty_folders", "executables")
        version = Version(
            **{field.name: getattr(verdict, field.name) for field in fields(verdict)},
            **{name: getattr(options, name) for name in said},
            id=public_id,
            model=str(model),
            number=0,
            aliases=[],
            created_at=created_at,
            created_by=author,
            primary=inspection.primary,
            input_shapes=list(map(list, options.input_shapes)),
        )
        return cls(version, options, inspection.description, inspection.chosen)

    def numbered(self, number: int, time: datetime) -> "Draft":
        return replace(self, version=replace(self.version, number=number, created_at=time))

    @property
    def digest(self) -> str:
        """Equal for a push and its retry."""
        files = [(file.path, file.sha256) for file in self.version.files]
        return hashlib.sha256(to_json([files, self.options])).hexdigest()

    @property
    def rows(self) -> int:
        return len(self.description.layers) + len(self.description.tensors)

    @property
    def files_digest(self) -> str:
        return files_digest((file.path, file.sha256) for file in self.version.files)


def enter(
    tx: Connection,
    draft: Draft,
    state: str,
    owners: tuple[int, int],
    extents: Mapping[str, list[Extent]],
    used: Iterable[Chunk],
    parent_ids: Iterable[int] = (),
    *,
    staged: bool = False,
) -> int:
    """`owners` are the ids of the namespace and the model.

    The layers and tensors of a `staged` version are left to the caller.
    """
    namespace_id, model_id = owners
    version_id = reservations.insert(
        tx,
        draft.version,
        draft.description,
        state,
        namespace_id=namespace_id,
        model_id=model_id,
        push_digest=draft.digest,
    )
    if staged:
        draft = replace(draft, description=replace(draft.description, layers=[], tensors=[]))
    _add_contents(tx, version_id, draft, extents, used)
    lineage.add(tx, version_id, parent_ids)
    return version_id


def enter_again(
    tx: Connection,
    version_id: int,
    draft: Draft,
    extents: Mapping[str, list[Extent]],
    used: Iterable[Chunk],
) -> None:
    """Replace what the catalog has of a version's files. Its aliases and approvals stay."""
    trash.drop_contents(tx, version_id)
    reservations.replace(tx, version_id, draft.version, draft.description)
    _add_contents(tx, version_id, draft, extents, used)


def _add_contents(
    tx: Connection,
    version_id: int,
    draft: Draft,
    extents: Mapping[str, list[Extent]],
    used: Iterable[Chunk],
) -> None:
    contents.insert(tx, version_id, draft.version, extents, draft.description)
    search.index(tx, version_id, draft.version, draft.description)
    chunks.link(tx, version_id, used)
