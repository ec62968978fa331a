import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from blake3 import blake3

from modelyard.errors import InvalidModel
from modelyard.formats import archives, foreign, shards
from modelyard.formats.archives import Archive
from modelyard.formats.base import File, Format, Found, blaming, described
from modelyard.formats.pickle import objects
from modelyard.formats.pickle.opcodes import Walker
from modelyard.formats.pytorch import distributed, exported, storages
from modelyard.formats.pytorch.contents import Contents, describe
from modelyard.formats.regions import Region

_MAGIC = storages.MAGIC_NUMBER
_OLDER = re.compile(
    rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a%b|L%dL"
    % (re.escape(_MAGIC.to_bytes(10, "little")), _MAGIC),
    re.DOTALL,
)
_TAR = re.compile(rb"(\./\./@PaxHeader\0.{1009})?sys_info\0.{248}ustar", re.DOTALL)
# PyTorch pads the header of each member with a field of its own, which shows in a cut-off file too.
_PADDED = re.compile(rb"PK\x03\x04.{26}[^/]{1,255}/[^\0]{1,200}?FB[\0-\xff][\0-\x10]", re.DOTALL)
_MAIN = re.compile(r"([^/]+/)(data\.pkl|archive_format)|()serialized_exported_program\.json")
_CLASS = re.compile(rb"^class (\w+)\(Module\):\n  __parameters__ = \[(.*)\]", re.MULTILINE)
_MANGLED = re.compile(rb"___torch_mangle_[0-9]+")  # Numbered as the process went along.


class PyTorch(Format):
    name = "pytorch"
    title = "PyTorch"
    has_graph = False

    def recognises(self, file: File) -> bool:
        head = file.head(2048)
        if head.startswith(archives.SIGNATURE):
            return bool(_PADDED.match(head)) or any(map(_MAIN.fullmatch, archives.names(file)))
        is_index = _is_index(file) or distributed.is_index(file)
        return bool(_OLDER.match(head) or _TAR.match(head)) or is_index

    def extension_for(self, file: File) -> str:
        exports = any(name.endswith("/archive_format") for name in archives.names(file))
        return ".pt2" if exports else ".pt"

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        read: dict[str, Contents] = {}
        found = list(_read_distributed(own, files))
        for file in own:
            if file.extension == distributed.DATA or distributed.is_index(file):
                continue
            with foreign.reading(file):
                if not _is_index(file) and (contents := _read(file)):
                    contents.settle()
                    read[file.path] = contents
        indexes = filter(_is_index, own)
        for group in shards.group(
            {path: each.entries for path, each in read.items()}, indexes, files
        ):
            parts = [read[path] for path in group if path in read]
            is_model = any(each.has_parameters or each.parts or each.inputs for each in parts)
            is_model |= parts[0].details["form"] in ("exported", "torchscript")
            with blaming(group[0]):
                found.append(described(describe(group, parts))._replace(auxiliary=not is_model))
        return found


def _read_distributed(own: Sequence[File], files: Mapping[str, File]) -> Iterator[Found]:
    for file in own:
        index = posixpath.join(posixpath.dirname(file.path), distributed.INDEX)
        if file.extension == distributed.DATA and (
            index not in files or not distributed.is_index(files[index])
        ):
            raise InvalidModel(
                f"{file.path}: it is part of a distributed checkpoint whose {index} is missing "
                "or damaged; PyTorch writes that file last, so the save may not have ended"
            )
        if distributed.is_index(file) and (read := distributed.read(file, files)):
            paths, contents = read
            model = described(describe(paths, [contents]))
            yield model._replace(auxiliary=not contents.has_parameters)


def _is_index(file: File) -> bool:
    return shards.is_index(file, ".bin", ".pt", ".pth")


def _read(file: File) -> Contents | None:
    region, walker = Region.whole(file), Walker(file.data)
    if file.head(4) == archives.SIGNATURE:
        return _read_archive(Archive(region), walker)
    older = _OLDER.match(file.head(64))
    contents = Contents("stream" if older else "tar")
    contents.gather((storages.load_older if older else storages.load_tar)(region, walker))
    return _finished(contents, walker)


def _read_archive(archive: Archive, walker: Walker) -> Contents | None:
    """None for another of PyTorch's archives, such as a torch.package."""
    mains = list(filter(None, map(_MAIN.fullmatch, archive)))
    if not mains:
        return None
    # PyTorch looks members up in any letter case, so it could find another pickle than we do.
    pickles = [name.lower() for name in archive if name.lower().endswith(".pkl")]
    if len(mains) > 1 or len(set(pickles)) < len(pickles):
        raise InvalidModel("its archive has two pickles or models in one place")
    folder = mains[0][1] or ""
    if mains[0][2] != "data.pkl":
        return exported.read(archive, folder)
    root = storages.load_zipped(archive, folder, "data", walker)
    if f"{folder}constants.pkl".lower() not in pickles:
        contents = Contents("zip")
        contents.gather(root)
        return _finished(contents, walker)

    contents, digests = Contents("torchscript"), []
    parameters: dict[str, set[str]] = {}
    for name in archive:
        if name.startswith(f"{folder}code/") and name.endswith(".py"):
            source, module = bytes(archive.read(name)), name[len(folder) + 5 : -3].replace("/", ".")
            digests.append(blake3(_MANGLED.sub(b"", source)).digest())
            for kind, names in _CLASS.findall(source):
                listed = names.decode(errors="replace").split('"')[1::2]
                parameters[f"{module}.{kind.decode()}"] = set(listed)
    contents.gather(root, scripted=parameters)
    constants = storages.load_zipped(archive, folder, "constants", walker)
    # Freezing turns a module's parameters into constants.
    contents.gather(constants, "CONSTANTS", "constant" if contents.has_parameters else None)
    contents.attributes["program"] = blake3(b"".join(sorted(digests))).hexdigest()
    own = {name for name in walker.imports if not name.startswith("__torch__.")}
    contents.code = objects.code(own) | {"TorchScript"}
    return contents


def _finished(contents: Contents, walker: Walker) -> Contents:
    contents.code = objects.code(walker.imports)
    if not contents.entries:  # Or all such files would have one fingerprint.
        contents.attributes["content"] = blake3(walker.data).hexdigest()
    return contents
