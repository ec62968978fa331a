"""A model card: the README, and the YAML front matter at its top."""

import posixpath
import re
from typing import Any

from modelyard.domain.description import Card, Description
from modelyard.errors import InvalidModel
from modelyard.formats import foreign
from modelyard.formats.base import Data
from modelyard.formats.documents import MAX_YAML_BYTES, parse_yaml
from modelyard.formats.folders import huggingface
from modelyard.formats.folders.folder import Folder, mapping, text, texts

MAX_PROSE_BYTES = 32 << 10

_OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*---[ \t]*(?=\r?\n)")
_CLOSING = re.compile(rb"\n---[ \t]*(\r?\n|\Z)")
# A GGUF file is passed on alone, so its converter copies the card into it.
_GGUF_KEYS = {
    "license": "general.license",
    "license_name": "general.license.name",
    "tags": "general.tags",
}
_NULLS = ("null", "~")
_MAX_ENTRIES = 100
_MAX_LENGTH = 200


def front_matter(data: Data) -> dict[str, Any]:
    """Every scalar is a string, as written."""
    return mapping(parse_yaml(_split(data)[0]))


def _split(data: Data) -> tuple[bytes, bytes]:
    head = bytes(data[: MAX_YAML_BYTES + MAX_PROSE_BYTES])
    opening = _OPENING.match(head)
    if opening and (closing := _CLOSING.search(head, opening.end())):
        return head[opening.end() : closing.start()], head[closing.end() :][:MAX_PROSE_BYTES]
    return b"", head[:MAX_PROSE_BYTES]


def annotate(model: Description, folder: Folder) -> None:
    path, said = _find(model, folder), {}
    if folder.above(model.files[0], huggingface.PIPELINE):
        model.details["library"] = "diffusers"
    if path:
        data = folder.files[path].data
        model.text = _split(data)[1].decode(errors="replace").replace("\0", " ")
        try:
            said = front_matter(data)
        except InvalidModel as error:
            folder.warnings.append(f"{path}: its front matter is not used, since {error.detail}")

    metadata = mapping(model.details.get("metadata")) if model.format == "gguf" else {}
    own = {field: metadata[key] for field, key in _GGUF_KEYS.items() if key in metadata}
    said = own | said

    def values(key: str) -> list[str]:
        found = (each[:_MAX_LENGTH] for each in texts(said.get(key)) if each not in _NULLS)
        return list(dict.fromkeys(found))[:_MAX_ENTRIES]

    licenses = values("license") or values("licence")
    if licenses == ["other"]:
        licenses = values("license_name") or licenses
    task = text(values("pipeline_tag")) or model.details.get("task")
    if path or task or own:
        license = ", ".join(licenses).lower()[: 2 * _MAX_LENGTH] or None
        model.card = Card(license, task, values("tags"), values("base_model"), path)


def _find(model: Description, folder: Folder) -> str | None:
    """The outermost README of the folders that hold the model."""
    main = model.files[0]
    found = [
        path
        for path, file in folder.files.items()
        if posixpath.basename(path).lower() == "readme.md"
        and main.startswith(path[: -len("readme.md")])
        and foreign.identify(file) != foreign.LFS_POINTER
    ]
    return min(found, key=len, default=None)
