"""Files of an earlier version, which a loader might prefer to those just pulled.

Only what a pull itself wrote, and nobody has changed since, is ever removed. The record of that is
kept outside the folder, which so holds nothing but the version.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from modelyard.client import credentials
from modelyard.disk import write_privately
from modelyard.domain.paths import FOREIGN_WEIGHTS
from modelyard.domain.versions import FileInfo, Version

_WEIGHTS = (".safetensors", ".onnx", ".bigdl", ".model", *FOREIGN_WEIGHTS)


def holds(path: Path, size: int, sha256: str) -> bool:
    if not path.is_file() or path.stat().st_size != size:
        return False
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == sha256


def clear(folder: Path, version: Version, written: list[FileInfo]) -> list[str]:
    """Says what was removed, and which other weights remain."""
    key = hashlib.sha256(bytes(folder.resolve())).hexdigest()[:32]
    record, notes = credentials.state_folder() / f"pulled-{key}.json", []
    own: dict[str, tuple[int, str]] = {}
    used: dict[str, list[str]] = {}  # By each model that was pulled here.
    with suppress(OSError, ValueError):
        own, used = json.loads(record.read_text())
    used[version.model] = [file.path for file in version.files]
    # By inode, since a file can be reached by a link, or in another letter case.
    needed = (folder / name for names in used.values() for name in names)
    present = {path.stat().st_ino for path in needed if path.exists()}
    for name, (size, sha256) in own.items():
        path = folder / name
        if path.exists() and path.stat().st_ino not in present and holds(path, size, sha256):
            path.unlink()
            notes.append(f"Removed {path}, which an earlier pull wrote")
    own = {name: facts for name, facts in own.items() if (folder / name).exists()}
    own |= {file.path: (file.size, file.sha256) for file in written}
    with suppress(OSError):
        write_privately(record, json.dumps([own, used]))
    others = (path for path in sorted(folder.iterdir()) if path.suffix.lower() in _WEIGHTS)
    return notes + [
        f"Warning: {path} is not part of this version"
        for path in others
        if path.name not in used[version.model]
    ]
