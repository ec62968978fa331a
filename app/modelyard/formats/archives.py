"""Reads zip archives in place, so that a member's bytes keep their position in the file."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from modelyard.errors import InvalidModel
from modelyard.formats import compression, values
from modelyard.formats.base import MAX_STRUCTURE_BYTES, MAX_TENSORS, File, blaming
from modelyard.formats.regions import Region

MAX_MEMBERS = MAX_TENSORS + 10_000

SIGNATURE = b"PK\x03\x04"
_END = struct.Struct("<10xHIIH")
_END_64 = struct.Struct("<4s28xQQQ")
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH8xI")
_LOCAL = struct.Struct("<4s22xHH")
_CODECS = {0: None, 8: "deflate", 12: "bz2"}
_WIDE = 0xFFFFFFFF  # The real number is in an extra field.
_WORTH_A_THREAD = 1 << 20


class _Member(NamedTuple):
    name: str
    header: int
    stored_size: int
    size: int
    method: int
    crc: int


class Archive:
    def __init__(self, region: Region) -> None:
        """Checks the archive, and the checksum of each member."""
        self._region = region
        self._members: dict[str, tuple[_Member, int]] = {}
        position = 0
        try:
            for member in sorted(_directory(region.data), key=lambda each: each.header):
                if member.header < position or member.name in self._members:
                    raise InvalidModel(f"its zip member {member.name[:200]!r} repeats or overlaps")
                start = _values_start(region.data, member)
                position = start + member.stored_size
                self._members[member.name] = member, start
        except struct.error:
            raise InvalidModel("it is damaged: its zip directory points past its end") from None
        most = compression.limit(len(region.file.data))
        if sum(member.size for member, _ in self._members.values()) > most:
            raise InvalidModel(f"it unpacks to over {most:,} bytes; save it uncompressed")
        if not region.file.verified:
            self._verify()

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def open(self, name: str) -> Region:
        if name not in self._members:
            raise InvalidModel(f"its archive lacks {name[:200]!r}")
        member, start = self._members[name]
        stored, codec = self._region.part(start, start + member.stored_size), _CODECS[member.method]
        return stored.unpacked(codec, member.size) if codec else stored

    def read(self, name: str) -> memoryview:
        """A member that holds structure, not values."""
        region = self.open(name)
        if region.size > MAX_STRUCTURE_BYTES:
            raise InvalidModel(f"{name[:200]!r} is over {MAX_STRUCTURE_BYTES >> 20} MiB")
        return region.data

    def _verify(self) -> None:
        members = self._members.values()
        large = [each for each in members if each[0].size >= _WORTH_A_THREAD]
        for each in members:
            if each[0].size < _WORTH_A_THREAD:
                self._check(each)
        list(values.pool.map(self._check, large))

    def _check(self, found: tuple[_Member, int]) -> None:
        from zlib_ng import zlib_ng  # Its CRC-32 is several times as fast as zlib's.

        (name, _, stored_size, size, method, expected), start = found
        data, codec = self._region.data[start : start + stored_size], _CODECS[method]
        crc = 0
        with blaming(name[:200]):
            for piece in compression.pieces(codec, data) if codec else [data]:
                crc, size = zlib_ng.crc32(piece, crc), size - len(piece)
                if size < 0:
                    break
            # PyTorch can be told to leave checksums out, and then writes 0.
            if size or expected not in (crc, 0):
                raise InvalidModel("it is damaged: its bytes do not match their checksum")


def names(file: File) -> Iterator[str]:
    """Enough to recognise a file by: the members' names, or the first if the rest are lost."""
    if file.head(4) == SIGNATURE:
        with suppress(InvalidModel, struct.error):
            length = _LOCAL.unpack_from(file.data)[1]
            yield _name(file.data[_LOCAL.size : _LOCAL.size + length])
            yield from (member.name for member in _directory(file.data))


def _directory(data: memoryview) -> Iterator[_Member]:
    count, position, end = _find_directory(data)
    if count > MAX_MEMBERS:
        raise InvalidModel(f"its archive has over {MAX_MEMBERS:,} members")
    first = position
    for _ in range(count):
        magic, flags, method, crc, stored, size, *lengths, header = _ENTRY.unpack_from(
            data, position
        )
        start = position + _ENTRY.size
        position = start + sum(lengths)
        if magic != b"PK\x01\x02" or position - first > 2 * MAX_STRUCTURE_BYTES:
            raise InvalidModel("it is damaged: its zip directory is invalid")
        name = _name(data[start : start + lengths[0]])
        if flags & 1 or method not in _CODECS:
            raise InvalidModel(f"{name[:200]!r} is encrypted, or compressed in an unusual way")
        if _WIDE in (size, stored, header):
            wide = _wide_numbers(data[start + lengths[0] : position - lengths[2]])
            size, stored, header = (
                next(wide, n) if n == _WIDE else n for n in (size, stored, header)
            )
        yield _Member(name, header, stored, size, method, crc)
    if position != end:
        raise InvalidModel(
            "it is damaged: its zip directory has more or fewer entries than it says"
        )


def _find_directory(data: memoryview) -> tuple[int, int, int]:
    """How many entries it has, where the first starts, and where the last ends.

    Some readers go by its count and start, and others by its size and end, so all must agree.
    """
    base = max(0, len(data) - _END.size - 0xFFFF)
    end = base + (found := bytes(data[base:]).rfind(b"PK\x05\x06"))
    if found < 0 or end + _END.size > len(data):
        raise InvalidModel("it is truncated: the directory that ends a zip archive is missing")
    count, size, position, comment = _END.unpack_from(data, end)
    if end + _END.size + comment > len(data):
        raise InvalidModel("it is truncated: the comment that ends its zip archive is cut short")
    if end >= 20 and bytes(data[end - 20 : end - 16]) == b"PK\x06\x07":
        at = min(len(data), int.from_bytes(data[end - 12 : end - 4], "little"))
        magic, count, size, position = _END_64.unpack_from(data, at)
        if magic != b"PK\x06\x06" or at + _END_64.size != end - 20:
            raise InvalidModel("it is damaged: its zip directory is not where it says")
        end = at
    if position + size != end:
        raise InvalidModel("it is damaged: its zip directory is not where it says")
    return count, position, end


def _wide_numbers(extra: memoryview) -> Iterator[int]:
    position = 0
    while position + 4 <= len(extra):
        kind, length = struct.unpack_from("<HH", extra, position)
        if kind == 1:
            return iter(struct.unpack_from(f"<{length // 8}Q", extra, position + 4))
        position += 4 + length
    return iter(())


def _values_start(data: memoryview, member: _Member) -> int:
    magic, name_length, extra_length = _LOCAL.unpack_from(data, min(member.header, len(data)))
    start: int = member.header + _LOCAL.size + name_length + extra_length
    sized = member.method or member.size == member.stored_size
    if magic != SIGNATURE or start + member.stored_size > len(data) or not sized:
        raise InvalidModel(f"it is damaged: {member.name[:200]!r} is not where its directory says")
    return start


def _name(data: memoryview) -> str:
    return str(data, "utf-8", "replace")
