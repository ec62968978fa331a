"""The header of a packed chunk, which says how to read it. Its layout is frozen."""

import struct
from collections.abc import Sequence
from enum import IntFlag
from typing import NamedTuple

from blake3 import blake3

MEDIA_TYPE = "application/vnd.modelyard.packed"

_MAGIC = b"MYPACK\x00\x01"
_CHECKSUM_BYTES = 16
_CHECKED = len(_MAGIC) + _CHECKSUM_BYTES
_FIELDS = struct.Struct("<32sIBBB")  # The digest, size, width, flags, and length of the base.

Data = bytes | bytearray | memoryview


class Flag(IntFlag):
    FLOAT = 1
    BIG_ENDIAN = 2
    GROUPED = 4
    """The differences are in the order of the base's exponents."""


class Header(NamedTuple):
    digest: str
    """Of the plain bytes. No plain chunk can hold its own digest, so none is taken for packed."""
    size: int
    width: int
    """Of one value, in bytes."""
    flags: Flag
    base: str | None
    """The chunk that this is the difference from."""


def join(header: Header, payload: Sequence[Data]) -> bytes:
    digest, size, width, flags, _ = header
    base = (header.base or "").encode()
    parts = [_FIELDS.pack(bytes.fromhex(digest), size, width, flags, len(base)), base, *payload]
    checksum = blake3()
    for part in parts:
        checksum.update(part)
    return b"".join([_MAGIC, checksum.digest(_CHECKSUM_BYTES), *parts])


def split(data: Data, digest: str) -> tuple[Header, memoryview] | None:
    """The header and the payload, if the data is this chunk, packed and intact."""
    view, start = memoryview(data), _CHECKED + _FIELDS.size
    if len(view) < start or view[: len(_MAGIC)] != _MAGIC:
        return None
    own, size, width, flags, length = _FIELDS.unpack_from(view, _CHECKED)
    checksum = view[len(_MAGIC) : _CHECKED]
    if own.hex() != digest or checksum != blake3(view[_CHECKED:]).digest(_CHECKSUM_BYTES):
        return None
    base = str(view[start : start + length], "ascii", "replace") or None
    return Header(digest, size, width, Flag(flags), base), view[start + length :]
