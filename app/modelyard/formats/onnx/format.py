from collections.abc import Mapping, Sequence
from functools import partial

from modelyard.errors import InvalidModel
from modelyard.formats import foreign, wire
from modelyard.formats.base import File, Format, Found
from modelyard.formats.onnx import checker

_HEAD = 1 << 20
_IR_VERSION, _GRAPH = 1, 7
_NUMBERS = (_IR_VERSION, 5)
_MESSAGES_AND_TEXTS = (2, 3, 4, 6, _GRAPH, 8, 14, 20, 25, 26)


class Onnx(Format):
    name = "onnx"
    title = "ONNX"

    def recognises(self, file: File) -> bool:
        """The fields of a ModelProto, with a version and then a graph."""
        head, versioned = file.data[:_HEAD], False
        try:
            for number, kind, start, end in wire.Scanner(head).fields(0, len(head), clip=True):
                if number not in (_NUMBERS if kind == wire.VARINT else _MESSAGES_AND_TEXTS):
                    return False
                versioned |= number == _IR_VERSION and end - start == 1
                if number == _GRAPH and kind == wire.LENGTH:
                    return versioned or file.extension in self.extensions
        except InvalidModel:
            pass
        return False

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        checker.prepare()
        # The onnx package is loaded only by servers that meet an ONNX file.
        from modelyard.formats.onnx.describe import describe
        from modelyard.formats.onnx.structure import read_structure

        found = []
        for file in own:
            with foreign.reading(file):
                structure = read_structure(file, files)
            found.append(Found(self.name, structure.files, partial(describe, structure)))
        return found
