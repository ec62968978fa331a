import re
from collections.abc import Mapping, Sequence
from itertools import islice

from modelyard.domain.description import Description
from modelyard.errors import InvalidModel
from modelyard.formats import foreign, modules, shards
from modelyard.formats.base import File, Format, Found, blaming, described
from modelyard.formats.gguf.layout import Header, read_header

_MAGIC = re.compile(rb"GGUF([\x01-\x09]\0\0\0|\0\0\0[\x01-\x09])")
_MAX_METADATA = 500


class Gguf(Format):
    name = "gguf"
    title = "GGUF"
    has_graph = False

    def recognises(self, file: File) -> bool:
        return bool(_MAGIC.match(file.head(8)))

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        headers: dict[str, Header] = {}
        for file in own:
            with foreign.reading(file):
                headers[file.path] = read_header(file)
        found = []
        for group in shards.group({path: each.entries for path, each in headers.items()}):
            with blaming(group[0]):
                model = _describe(group, [headers[path] for path in group])
            is_data = (
                not model.tensors or model.details["metadata"].get("general.type") == "imatrix"
            )
            found.append(described(model)._replace(auxiliary=is_data))
        return found


def _describe(files: list[str], headers: list[Header]) -> Description:
    entries, metadata = modules.join_shards(each.entries for each in headers), headers[0].metadata
    if (count := metadata.get("split.count")) and count != len(headers):
        raise InvalidModel(f"the model is split into {count} files, and {len(headers)} are here")
    if count and [each.metadata.get("split.no") for each in headers] != list(range(len(headers))):
        raise InvalidModel("its files are not the parts of one split, in order")
    if count and metadata.get("split.tensors.count", len(entries)) != len(entries):
        raise InvalidModel(f"its files have {len(entries):,} tensors, and not the number it gives")
    layers, tensors, placements = modules.from_names(entries)
    own = ((key, value) for key, value in metadata.items() if not key.startswith("split."))
    shown = dict(islice(own, _MAX_METADATA))
    # Sizes, vocabulary and chat template are part of the model. Its name and source are not.
    layers[0].attributes = {
        key: value
        for key, value in shown.items()
        if key == "general.architecture" or not key.startswith(("general.", "quantize."))
    }
    details = {"version": headers[0].version, "shards": len(headers), "metadata": shown}
    return Description(
        "gguf", files, layers, tensors, placements, layers[0].parameter_count, details=details
    )
