from collections.abc import Mapping, Sequence
from functools import partial

from modelyard.domain.derivation import QuantizedLayer
from modelyard.formats.base import Checksum, File, Found, Stream, WritableFormat
from modelyard.formats.bigdl import quantization, reader, reweighting, weights_file, writer
from modelyard.formats.bigdl.describe import describe
from modelyard.formats.values import Array


class BigDL(WritableFormat):
    name = "bigdl"
    title = "BigDL"
    forms = ("single.bigdl", "definition.bigdl", "weights.bin")

    def recognises(self, file: File) -> bool:
        return reader.recognises(file)

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        models = reader.read_models(own, files.values())
        return [Found(self.name, model.files, partial(describe, model)) for model in models]

    def running_checksum(self, head: bytes) -> Checksum | None:
        return weights_file.RunningChecksum() if head.startswith(weights_file.MAGIC) else None

    def convert(self, files: Sequence[File], form: str) -> Stream:
        (model,) = reader.read_models(files)
        if form == "single.bigdl":
            return writer.single_file(model.root)
        definition, weights = writer.two_files(model.root)
        return definition if form == "definition.bigdl" else weights

    def replace_tensors(
        self, files: Sequence[File], arrays: Mapping[str, Array]
    ) -> dict[str, Stream]:
        (model,) = reader.read_models(files)
        reweighting.replace_tensors(model.root, arrays)
        streams = (
            writer.two_files(model.root) if model.files[1:] else [writer.single_file(model.root)]
        )
        return dict(zip(model.files, streams, strict=True))

    def quantize(self, files: Sequence[File]) -> tuple[dict[str, Stream], list[QuantizedLayer]]:
        (model,) = reader.read_models(files)
        report = quantization.quantize(model.root)
        return {model.files[0]: writer.single_file(model.root)}, report
