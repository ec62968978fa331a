"""Reads TensorFlow's protobuf messages by field number, leaving their payloads in the file."""

from collections.abc import Iterator

from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_RANK
from modelyard.formats.naming import MAX_NAME_LENGTH, printable
from modelyard.formats.wire import LENGTH, VARINT, Scanner

_TYPES = (
    "- float32 float64 int32 uint8 int16 int8 string complex64 int64 bool int8 uint8 int32 "
    "bfloat16 int16 uint16 uint16 complex128 float16 resource variant uint32 uint64 float8_e5m2 "
    "float8_e4m3fn float8_e4m3fnuz - float8_e5m2fnuz int4 uint4"
)
_DTYPES = {code: name for code, name in enumerate(_TYPES.split()) if name != "-"}
_MAX_REPEATS = 2_000_000


class Message:
    __slots__ = ("_fields", "_scanner")

    def __init__(self, scanner: Scanner, start: int, end: int) -> None:
        self._scanner = scanner
        self._fields: dict[int, list[tuple[int, int, int]]] = {}
        for count, (number, kind, first, last) in enumerate(scanner.fields(start, end)):
            if count > _MAX_REPEATS:
                raise InvalidModel(f"one of its messages has over {_MAX_REPEATS:,} fields")
            self._fields.setdefault(number, []).append((kind, first, last))

    @classmethod
    def of(cls, data: memoryview) -> "Message":
        return cls(Scanner(data), 0, len(data))

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def spans(self, number: int) -> list[tuple[int, int]]:
        return [(start, end) for kind, start, end in self._fields.get(number, ()) if kind == LENGTH]

    def data(self, number: int) -> memoryview:
        _, start, end = self._fields.get(number, [(0, 0, 0)])[-1]
        return self._scanner.data[start:end]

    def messages(self, number: int) -> Iterator["Message"]:
        return (Message(self._scanner, *span) for span in self.spans(number))

    def message(self, number: int) -> "Message":
        """A parser would merge repeats, so what one of them says could go unseen here."""
        spans = self.spans(number) or [(0, 0)]
        if spans[1:]:
            raise InvalidModel(f"it is damaged: the field before byte {spans[1][0]:,} repeats")
        return Message(self._scanner, *spans[0])

    def entries(self, number: int) -> list[tuple[str, "Message"]]:
        """Those of a map, in the order of their keys, since writers keep to none."""
        found = ((each.text(1), each.message(2)) for each in self.messages(number))
        return sorted(found, key=lambda entry: entry[0])

    def texts(self, number: int) -> list[str]:
        data = self._scanner.data
        spans = self.spans(number)
        return [
            printable(bytes(data[start : min(end, start + MAX_NAME_LENGTH)]))
            for start, end in spans
        ]

    def text(self, number: int) -> str:
        return (self.texts(number) or [""])[-1]

    def integers(self, number: int) -> Iterator[int]:
        for kind, position, end in self._fields.get(number, ()):
            while position < end and kind in (VARINT, LENGTH):
                value, position = self._scanner.varint(position, end)
                yield (value + 2**63) % 2**64 - 2**63

    def integer(self, number: int) -> int:
        return next(self.integers(number), 0)

    def dtype(self, number: int) -> str | None:
        return dtype_of(self.integer(number))

    def shape(self) -> list[int | None] | None:
        """This message as a TensorShapeProto."""
        if self.integer(3) or len(self.spans(2)) > MAX_RANK:
            return None
        return [size if (size := each.integer(1)) >= 0 else None for each in self.messages(2)]

    def sizes(self) -> tuple[int, ...]:
        """The same, for a tensor that has values."""
        shape = self.shape()
        sizes = tuple(size for size in shape or () if size is not None)
        if shape is None or len(sizes) < len(shape):
            raise InvalidModel("it is damaged: a tensor with values has an unknown shape")
        return sizes


def dtype_of(code: int) -> str | None:
    return _DTYPES.get(code % 100)  # From 100 on, the same types are references to variables.
