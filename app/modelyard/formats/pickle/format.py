import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from blake3 import blake3

from modelyard.errors import InvalidModel
from modelyard.formats import archives, compression, foreign
from modelyard.formats.base import File, Format, Found, described
from modelyard.formats.pickle import arrays, skops
from modelyard.formats.pickle.describe import Contents
from modelyard.formats.pickle.opcodes import Walker
from modelyard.formats.regions import Region

# Enough opcodes that raw weights do not start so by chance.
_START = re.compile(
    rb"\x80[\x04\x05]\x95.{4}\0{4}|\x80[\x02\x03](c[\w.]+\n|[}\]]q[\0\1][(.XU]|\(c[\w.]+\n)"
    rb"|ccopy_reg\n_reconstructor\n",
    re.DOTALL,
)
_FIRST = re.compile(rb"[\x80\x88-\x8f(})\]cBCFGIJKLMNSTUVX]")  # Opcodes that need no stack.
_PROTOCOL = re.compile(rb"\x80[\x02-\x05]")
_OLDER = re.compile(rb"\([dlicIS]|[}\]]q|c[\w.]+\n\w+\n|[SVIFL].*\n(p[01]\n)?\.|N\.\Z")


class Pickle(Format):
    name = "pickle"
    title = "pickle"
    has_graph = False

    def recognises(self, file: File) -> bool:
        head, named = file.head(1024), file.extension in self.extensions
        if head.startswith(archives.SIGNATURE):
            return file.extension == ".skops" or _is_skops(file)
        if codec := compression.codec_of(head):
            head = compression.peek(codec, file.data)
            if named and not head:
                return True
        return bool(_START.match(head) or (named and _FIRST.match(head)))

    def extension_for(self, file: File) -> str:
        return ".skops" if file.head(4) == archives.SIGNATURE else ".pkl"

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        found = []
        for file in own:
            with foreign.reading(file):
                region = Region.whole(file)
                zipped = file.head(4) == archives.SIGNATURE
                contents = skops.read(archives.Archive(region)) if zipped else _read(region)
                found.append(
                    described(contents.describe(file.path))._replace(auxiliary=contents.is_data)
                )
        return found


def _is_skops(file: File) -> bool:
    names = archives.names(file)
    numbered = re.fullmatch(r"[0-9]{6,}\.np[yz]|schema\.json", first := next(names, ""))
    return bool(numbered) and skops.SCHEMA in (first, *names) and b'"__loader__"' in _schema(file)


def _schema(file: File) -> bytes:
    with suppress(InvalidModel):
        unchecked = File(file.path, file.data, verified=True)
        return bytes(archives.Archive(Region.whole(unchecked)).read(skops.SCHEMA)[:1024])
    return b""


def _read(region: Region) -> Contents:
    if codec := compression.codec_of(region.file.head(8)):
        region = region.unpacked(codec)
    walker = Walker(region.data)
    walker.built = joblib = arrays.Joblib(walker)
    root = walker.load()
    # A program may have dumped several objects to one file.
    while _PROTOCOL.match(rest := bytes(region.data[walker.position :][:1024])) or _OLDER.match(
        rest
    ):
        walker.load()
    contents = Contents("pickle", blake3(region.data).hexdigest(), walker.imports)
    if extra := region.size - walker.position:
        contents.warnings.append(f"{extra:,} bytes follow the end of the pickle")
    if joblib.used:
        contents.writer = "joblib"
        contents.imports |= _imports_without_joblib(region.data)
    elif any(name.startswith("cloudpickle.") for name in walker.imports):
        contents.writer = "cloudpickle"
    contents.details["compression"] = codec
    contents.gather(root, region)
    return contents


def _imports_without_joblib(data: memoryview) -> set[str]:
    """`pickle.load` takes the values of joblib's arrays for opcodes, so code can hide there."""
    walker = Walker(data)
    with suppress(InvalidModel):
        walker.load()
    if walker.is_misframed:
        raise InvalidModel("it is damaged: the values of an array hide another pickle")
    # An array of objects is misread then, and seems to take `dtype` from some other module.
    return {name for name in walker.imports if not name.endswith(".dtype")}
