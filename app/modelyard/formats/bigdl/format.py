from collections.abc import Mapping, Sequence
from functools import partial

from modelyard.formats.base import Checksum, File, Format, Found
from modelyard.formats.bigdl import reader, weights_file
from modelyard.formats.bigdl.describe import describe


class BigDL(Format):
    name = "bigdl"
    title = "BigDL"
    extensions = (".bigdl", ".model", ".weights")

    def recognises(self, file: File) -> bool:
        return reader.is_weights(file) or reader.is_definition(file)

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        models = reader.read_models(own, files.values())
        return [Found(model.files, partial(describe, model)) for model in models]

    def running_checksum(self, head: bytes) -> Checksum | None:
        return weights_file.RunningChecksum() if head.startswith(weights_file.MAGIC) else None
