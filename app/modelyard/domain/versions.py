"""Models and versions, as services return them and the API shows them."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from modelyard.domain.derivation import Derivation, QuantizationReport
from modelyard.domain.description import Card, Port
from modelyard.domain.options import Source

FileRole = Literal["model", "other_model", "uninspected", "side"]
"""Part of the model that the catalog describes; of another valid model; weights that could not
be read; or anything else."""


@dataclass(frozen=True, slots=True)
class FileInfo:
    path: str
    size: int
    sha256: str
    role: FileRole


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """What Modelyard found in a set of files."""

    format: str
    inspected: bool
    """False for `format=opaque`. Otherwise each file's role says whether it was."""
    parameter_count: int | None
    non_finite_count: int | None
    """NaN and infinities in all models among the files."""
    fingerprint: str | None
    """Equal for two saves of one model."""
    inputs: list[Port] | None
    outputs: list[Port] | None
    declared: bool
    """Whether the file itself names its inputs and outputs, and says which sizes are free."""
    details: dict[str, Any]
    """Facts that are particular to the format."""
    warnings: list[str]
    size: int
    files: list[FileInfo]
    code: list[str] | None = None
    """What loading the files would import or run. Null where that is not known."""
    card: Card | None = None

    def listing(self, folder: str, *, recursive: bool = False) -> dict[str, FileInfo | None]:
        return listing(self.files, folder, recursive=recursive)


@dataclass(frozen=True, slots=True, kw_only=True)
class Version(Verdict):
    id: str
    model: str
    number: int
    label: str | None
    aliases: list[str]
    description: str
    tags: dict[str, str]
    metrics: dict[str, float]
    source: Source | None
    derivation: Derivation | None
    created_at: datetime
    created_by: str
    origin: str | None = None
    """Where it was copied or imported from."""
    empty_folders: list[str] = field(default_factory=list)
    executables: list[str] = field(default_factory=list)
    primary: str | None = None
    """The main file of the model that is described."""
    input_shapes: list[list[int | None]] = field(default_factory=list)
    """As the push gave them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class EditedVersion(Version):
    withdrawn_approvals: list[str] = field(default_factory=list)
    """The people whose approval ended, because the edit changed something that a gate judges."""


@dataclass(frozen=True, slots=True, kw_only=True)
class QuantizedVersion(Version):
    report: QuantizationReport


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    description: str
    latest: int | None
    """The number of the newest version, or null for a model that has no version yet."""
    format: str | None
    """This is the newest version's, as are `size`, `parameter_count`, `license` and `task`."""
    size: int | None
    aliases: dict[str, int]
    created_at: datetime
    updated_at: datetime
    tags: dict[str, str] = field(default_factory=dict)
    parameter_count: int | None = None
    license: str | None = None
    task: str | None = None


@dataclass(frozen=True, slots=True)
class Relative:
    model: str
    number: int


@dataclass(frozen=True, slots=True)
class Sharing(Relative):
    tensors: int
    """How many distinct tensors the two versions have in common."""


def files_digest(files: Iterable[tuple[str, str]]) -> str:
    """Equal for two versions with the same files, each given as its path and its SHA-256."""
    return hashlib.sha256(json.dumps(sorted(files)).encode()).hexdigest()


def listing(
    files: Iterable[FileInfo], folder: str, *, recursive: bool = False
) -> dict[str, FileInfo | None]:
    """What is in a folder, by path. None stands for a folder."""
    prefix, found = f"{folder.strip('/')}/".lstrip("/"), dict[str, FileInfo | None]()
    for file in files:
        parts = file.path.removeprefix(prefix).split("/") if file.path.startswith(prefix) else []
        for depth in range(1, 1 + len(parts if recursive else parts[:1])):
            found[prefix + "/".join(parts[:depth])] = file if depth == len(parts) else None
    return found
