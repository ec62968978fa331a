import re
from collections.abc import Mapping, Sequence
from typing import Any

from blake3 import blake3

from modelyard.domain.description import Description
from modelyard.errors import InvalidModel, sample
from modelyard.formats import allowed, archives, foreign
from modelyard.formats.archives import Archive
from modelyard.formats.base import File, Format, Found, blaming, described
from modelyard.formats.documents import parse_json
from modelyard.formats.keras import config, folders, hdf5
from modelyard.formats.keras.weights import Weights
from modelyard.formats.naming import printable
from modelyard.formats.regions import Region

_WEIGHTS = re.compile(r"model(_[0-9]+)?\.weights\.(h5|npz)")


class Keras(Format):
    name = "keras"
    title = "Keras"

    def recognises(self, file: File) -> bool:
        if file.head(4) == archives.SIGNATURE:
            return file.extension == ".keras" or any(map(_WEIGHTS.fullmatch, archives.names(file)))
        return file.head(8) == hdf5.SIGNATURE or folders.is_index(file)

    def extension_for(self, file: File) -> str:
        if file.head(4) == archives.SIGNATURE:
            return ".keras"
        return ".h5" if b"keras_version" in file.head(1 << 16) else ".weights.h5"

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        sets = {file.path: folders.shards(file, files) for file in own if folders.is_index(file)}
        found, taken = [], {shard.path for shards in sets.values() for shard in shards}
        for file in own:
            if file.path in taken:
                continue
            if file.head(4) == archives.SIGNATURE:
                with foreign.reading(file):
                    model = _read_archive(file)
            else:
                parts = sets.get(file.path, [file])
                model = _read_hdf5(file, parts, folders.configuration(file, files))
            if model:
                found.append(described(model))
        return found


def _read_hdf5(main: File, parts: list[File], settings: File | None) -> Description | None:
    stores = []
    for file in parts:
        with foreign.reading(file):
            if outline := hdf5.read_outline(region := Region.whole(file), file is not main):
                stores.append((outline, region))
    if not stores:
        return None
    top = stores[0][0].groups[""]
    with blaming(main.path), blaming("its configuration"):
        model, training = (
            parse_json(top[key].encode(errors="replace")) if key in top else None
            for key in ("model_config", "training_config")
        )
    if settings:
        with blaming(settings.path):
            model, training = parse_json(settings.data), [model, training]
    with blaming(main.path):
        found = _describe(main, model, stores, top.get("keras_version"), training)
    found.files += [file.path for file in (*parts, settings) if file and file is not main]
    return found


def _read_archive(file: File) -> Description | None:
    archive = Archive(Region.whole(file))
    with blaming("config.json"):
        model = parse_json(archive.read("config.json"))
    with blaming("metadata.json"):
        metadata = parse_json(archive.read("metadata.json")) if "metadata.json" in archive else None
    names = sorted(filter(_WEIGHTS.fullmatch, archive))
    if not names:
        raise InvalidModel("its archive lacks 'model.weights.h5'")
    if names[0].endswith(".npz"):  # Keras's other store for weights, which is not read.
        return None
    stores = []
    for name in names:
        with blaming(name):
            outline = hdf5.read_outline(region := archive.open(name), True)
        stores += [(outline, region)] if outline else []
    version = metadata.get("keras_version") if isinstance(metadata, dict) else None
    found = _describe(file, model, stores, version)
    # Such as the vocabularies of text layers.
    if assets := sorted(name for name in archive if name.startswith("assets/")):
        digests = (blake3(archive.open(name).data).digest() for name in assets)
        found.layers[0].attributes["assets"] = blake3(b"".join(digests)).hexdigest()
    return found


def _describe(
    file: File,
    model: Any,
    stores: list[tuple[hdf5.Outline, Region]],
    version: Any,
    training: Any = None,
) -> Description:
    graph = config.Graph(model)
    paths = {path for outline, _ in stores for path in outline.data_sets}
    weights, code = Weights(graph, paths), config.code(model, training)
    for outline, region in stores:
        weights.add(outline, region)
        code |= {"a link to another file"} if outline.external else set()
    unplaced = f"stored in chunks, and so not listed as tensors: {sample(weights.unplaced)}"
    return Description(
        format="keras",
        files=[file.path],
        layers=graph.layers,
        tensors=weights.tensors,
        placements=weights.placements,
        parameter_count=graph.root.parameter_count,
        inputs=graph.inputs,
        outputs=graph.outputs,
        details={
            "class": graph.root.type if model else None,
            "keras_version": printable(version) if isinstance(version, str) else None,
        },
        warnings=[unplaced] if weights.unplaced else [],
        code=allowed.listed(code),
    )
