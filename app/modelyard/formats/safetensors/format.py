from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice

from modelyard.domain.description import Description
from modelyard.errors import InvalidModel
from modelyard.formats import foreign, modules, shards
from modelyard.formats.base import MAX_TENSORS, File, Format, Found, InputShapes
from modelyard.formats.naming import printable
from modelyard.formats.safetensors import layout
from modelyard.formats.safetensors.layout import Header

_MAX_METADATA = 100


class Safetensors(Format):
    name = "safetensors"
    title = "safetensors"
    has_graph = False

    def recognises(self, file: File) -> bool:
        return layout.has_header(file) or shards.is_index(file, ".safetensors")

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        headers: dict[str, Header] = {}
        count = 0
        for file in filter(layout.has_header, own):
            with foreign.reading(file):
                headers[file.path] = layout.read_header(file)
                if (count := count + len(headers[file.path].entries)) > MAX_TENSORS:
                    raise InvalidModel(f"with the other files, it has over {MAX_TENSORS:,} tensors")
        contents = {path: header.entries for path, header in headers.items()}
        groups = shards.group(contents, [file for file in own if file.path not in headers], files)
        return [
            Found(
                self.name,
                each,
                partial(_describe, each, [headers[p] for p in each if p in headers]),
            )
            for each in groups
        ]


def _describe(files: list[str], headers: list[Header], input_shapes: InputShapes) -> Description:
    found = modules.from_names(modules.join_shards(header.entries for header in headers))
    metadata = {key: text for header in headers for key, text in header.metadata.items()}
    shown = islice(sorted(metadata.items()), _MAX_METADATA)
    return Description(
        format="safetensors",
        files=files,
        layers=found.layers,
        tensors=found.tensors,
        placements=found.placements,
        parameter_count=found.layers[0].parameter_count,
        details={
            "shards": len(headers),
            "metadata": {printable(k): printable(v) for k, v in shown},
        },
        warnings=["input_shape is not used: safetensors records no inputs"] if input_shapes else [],
    )
