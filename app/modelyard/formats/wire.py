"""Walks protobuf bytes without parsing them, so that large payloads are never copied."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_STRUCTURE_BYTES

if TYPE_CHECKING:
    from google.protobuf.message import Message

VARINT, FIXED64, LENGTH, FIXED32 = 0, 1, 2, 5
MAX_FIELDS = 10_000_000
MAX_MESSAGES = 4_000_000  # An empty one takes 2 bytes of a file, and 200 of memory.
MAX_MESSAGE_BYTES = 2**31 - 1

M = TypeVar("M", bound="Message")

Field = tuple[int, int, int, int]
"""Number, wire type, and the start and end of the value. The next field starts at that end."""


@dataclass(slots=True)
class Run:
    """Consecutive fields of one number."""

    first_tag: int = 0
    start: int = 0  # Of the first value.
    end: int = 0
    count: int = 0


class Scanner:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._budget = MAX_FIELDS

    def fields(self, position: int, end: int, *, clip: bool = False) -> Iterator[Field]:
        """The fields of the message between two offsets. `clip` tolerates a cut-off last one."""
        data = self.data
        while position < end:
            self._budget -= 1
            if self._budget < 0:
                raise InvalidModel(f"it has more than {MAX_FIELDS:,} protobuf fields")
            tag, start = data[position], position + 1
            if tag > 0x7F:
                tag, start = self.varint(position, end)
            kind = tag & 7
            if tag < 8 or kind not in (LENGTH, VARINT, FIXED32, FIXED64):
                raise InvalidModel(f"it is damaged: byte {position:,} starts no protobuf field")
            if kind == LENGTH:
                length, start = self.varint(start, end)
                stop = start + length
            elif kind == VARINT:
                stop = self.varint(start, end)[1]
            else:
                stop = start + (4 if kind == FIXED32 else 8)
            if stop > end and not clip:
                raise self._overrun(position, stop, end)
            position = min(stop, end)
            yield tag >> 3, kind, start, position

    def messages(self, number: int, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Where each length-delimited field with this number lies."""
        for found, kind, first, last in self.fields(start, end):
            if found == number and kind == LENGTH:
                yield first, last

    def runs(
        self, position: int, end: int, numbers: Container[int]
    ) -> tuple[dict[int, Run], list[bytes | memoryview]]:
        """Where the fields with these numbers lie, and the rest of the message."""
        runs: dict[int, Run] = {}
        rest: list[bytes | memoryview] = []
        kept = position
        for number, _, start, stop in self.fields(position, end):
            if number in numbers:
                run = runs.get(number) or runs.setdefault(number, Run(position, start, position))
                if run.end != position:
                    raise InvalidModel("a tensor's values are scattered among other fields")
                if kept < position:
                    rest.append(self.data[kept:position])
                kept = run.end = stop
                run.count += 1
            position = stop
        return runs, [*rest, self.data[kept:end]]

    def varint(self, position: int, end: int) -> tuple[int, int]:
        """The value at an offset, and the offset after it."""
        data, value, shift = self.data, 0, 0
        while position < end:
            byte = data[position]
            position += 1
            if byte < 0x80:
                return value | byte << shift, position
            value |= (byte & 0x7F) << shift
            shift += 7
            if shift > 63:
                raise InvalidModel(f"it is damaged: the number before byte {position:,} never ends")
        raise self._overrun(position, position + 1, end)

    def _overrun(self, position: int, stop: int, end: int) -> InvalidModel:
        if end == len(self.data):
            return InvalidModel(
                f"it is truncated: it has {end:,} bytes, and the field at byte {position:,} "
                f"needs at least {stop:,}"
            )
        return InvalidModel(f"it is damaged: the field at byte {position:,} overruns its message")


def check_message_size(data: memoryview) -> None:
    if len(data) > MAX_MESSAGE_BYTES:
        raise InvalidModel(f"it has {len(data):,} bytes, and no protobuf parser reads over 2 GiB")


def check_structure_size(size: int) -> None:
    if size > MAX_STRUCTURE_BYTES:
        raise InvalidModel(
            f"its structure, apart from tensor values, is over {MAX_STRUCTURE_BYTES >> 20} MiB"
        )


def parse(kind: type[M], pieces: list[bytes | memoryview]) -> M:
    """Parse what is left of a message once its payloads have been stepped over."""
    from google.protobuf.message import DecodeError  # A client may lack it.

    check_structure_size(sum(map(len, pieces)))
    data = b"".join(pieces)
    if len(data) > 2 * MAX_MESSAGES:
        _check_message_count(kind.DESCRIPTOR, data)
    try:
        return kind.FromString(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise InvalidModel("it is nested more than 100 protobuf messages deep") from None
        raise InvalidModel(f"it is damaged: {error}") from None


def _check_message_count(root: Any, data: bytes) -> None:
    routes: dict[Any, dict[int, Any]] = {}
    kinds = [root]
    for kind in kinds:
        routes[kind] = {each.number: each.message_type for each in kind.fields if each.message_type}
        kinds += set(routes[kind].values()) - set(kinds)
    # Each starts with a tag, and counting such bytes spares most models the walk.
    tags = {encode_varint(n << 3 | LENGTH)[0] for found in routes.values() for n in found}
    longer = {tag | 0x80 for tag in tags}  # A tag can be padded.
    if len(data) - len(data.translate(None, bytes(tags | longer))) <= MAX_MESSAGES:
        return
    scanner, pending, count = Scanner(memoryview(data)), [(root, 0, len(data))], 0
    while pending:
        kind, start, end = pending.pop()
        for number, wire_type, first, last in scanner.fields(start, end):
            if wire_type == LENGTH and (inner := routes[kind].get(number)):
                if (count := count + 1) > MAX_MESSAGES:
                    raise InvalidModel(f"it has more than {MAX_MESSAGES:,} protobuf messages")
                if first < last:
                    pending.append((inner, first, last))


def encode_varint(value: int) -> bytes:
    value %= 2**64
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field_header(number: int, length: int) -> bytes:
    """What stands before the value of a length-delimited field."""
    return encode_varint(number << 3 | LENGTH) + encode_varint(length)
