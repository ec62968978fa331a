"""A distributed checkpoint: `.metadata` says where in the other files each piece was saved."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from modelyard.errors import InvalidModel, sample
from modelyard.formats import archives
from modelyard.formats.base import File, blaming
from modelyard.formats.pickle import objects
from modelyard.formats.pickle.opcodes import Object, Walker
from modelyard.formats.pytorch import storages
from modelyard.formats.pytorch.contents import Contents, role_by_name
from modelyard.formats.regions import Region

INDEX = ".metadata"
DATA = ".distcp"

_START = re.compile(
    rb"\x80[\x02-\x05].{1,11}torch\.distributed\.checkpoint\.metadata.{1,3}Metadata", re.DOTALL
)


class _Piece(NamedTuple):
    path: str
    start: int
    size: int
    name: str
    corner: tuple[int, ...]
    """Where it begins in its tensor, which several processes may have shared."""


def is_index(file: File) -> bool:
    return bool(_START.match(file.head(80)))


def read(index: File, files: Mapping[str, File]) -> tuple[list[str], Contents] | None:
    """Its files and their contents. None if the pieces were not written by `torch.save`."""
    walker, contents = Walker(index.data), Contents("distributed")
    with blaming(index.path):
        pieces = sorted(_pieces(walker.load(), posixpath.dirname(index.path)))
        paths = list(dict.fromkeys(piece.path for piece in pieces))
        if missing := [path for path in paths if path not in files]:
            raise InvalidModel(f"{sample(missing)} is missing", missing_files=missing[:1000])
    if not any(archives.SIGNATURE.startswith(files[path].head(4)) for path in paths):
        return None
    counts, ends = Counter(piece.name for piece in pieces), dict.fromkeys(paths, 0)
    for path, start, size, name, corner in pieces:
        with blaming(path):
            if start < ends[path]:
                raise InvalidModel(f"{index.path} places two pieces at byte {start:,}")
            ends[path] = start + size
            archive = archives.Archive(Region.whole(files[path]).part(start, start + size))
            saved = storages.load_zipped(archive, "archive/", "data", walker)
            label = name if counts[name] == 1 else f"{name}[{','.join(map(str, corner))}]"
            contents.gather(saved, label, role_by_name(name, saved))
    contents.code = objects.code(walker.imports)
    return [*paths, index.path], contents


def _pieces(root: Any, folder: str) -> Iterator[_Piece]:
    places = _fields(root).get("storage_data")
    if not objects.is_mapping(places):
        raise InvalidModel("it is damaged: it does not say where its tensors are")
    for key, place in objects.pairs(places):
        match _fields(key), _fields(place):
            case {"fqn": str(name)} as of, {
                "relative_path": str(path),
                "offset": int(start),
                "length": int(size),
            } if objects.integers([start, size]):
                corner = objects.integers(of.get("offset"))
                yield _Piece(posixpath.join(folder, path), start, size, name, corner or ())
            case _:
                raise InvalidModel("it is damaged: a tensor's name or place is invalid")


def _fields(node: Any) -> dict[str, Any]:
    return objects.fields(node.state) if isinstance(node, Object) else {}
