import re
from collections.abc import Mapping, Sequence

from modelyard.formats import foreign
from modelyard.formats.base import File, Format, Found, described
from modelyard.formats.lightgbm.describe import describe

_START = re.compile(rb"(\xef\xbb\xbf)?\s*(tree|gbdt)\r?\n(version=v\d|num_class=\d)")


class LightGBM(Format):
    name = "lightgbm"
    title = "LightGBM"
    has_graph = False

    def recognises(self, file: File) -> bool:
        return bool(_START.match(file.head(64)))

    def extension_for(self, file: File) -> str:
        return ".txt"

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        found = []
        for file in own:
            with foreign.reading(file):
                found.append(described(describe(file)))
        return found
