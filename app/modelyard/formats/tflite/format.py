from collections.abc import Mapping, Sequence

from modelyard.formats import archives, foreign
from modelyard.formats.base import File, Format, Found, described
from modelyard.formats.regions import Region
from modelyard.formats.tflite.model import Reader


class TFLite(Format):
    name = "tflite"
    title = "TensorFlow Lite"

    def recognises(self, file: File) -> bool:
        return file.head(8)[4:] == b"TFL3"

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        found = []
        for file in own:
            with foreign.reading(file):
                reader = Reader(file)
                found.append(described(reader.describe()))
                # Labels and vocabularies can follow the model, as a zip archive.
                end = reader.buffer.reached
                if archives.SIGNATURE in bytes(file.data[end : end + 32]):
                    archives.Archive(Region.whole(file))
        return found
