"""Unpacks compressed bytes a piece at a time, and never without a bound."""

import bz2
import lzma
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from modelyard.errors import InvalidModel

_STEP = 1 << 20
_MAGIC = {
    "zlib": rb"\x78[\x01\x5e\x9c\xda]",
    "gzip": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9]",
    "xz": rb"\xfd7zXZ\x00",
    "lzma": rb"\x5d\x00\x00",
    "lz4": rb"\x04\x22\x4d\x18",
}
_WINDOW_BITS = {"deflate": -15, "zlib": 15, "gzip": 31}


def codec_of(head: bytes) -> str | None:
    return next((codec for codec, magic in _MAGIC.items() if re.match(magic, head)), None)


def limit(size: int) -> int:
    """What that many bytes may unpack to. Sparse weights shrink a thousandfold, but are small."""
    return max(16 << 20, min(1100 * size, 1 << 30), 100 * size)


def peek(codec: str, data: memoryview) -> bytes:
    """The first bytes, or none if they do not unpack."""
    with suppress(InvalidModel):
        return next(pieces(codec, data[: 2 * _STEP], step=1024), b"")
    return b""


def pieces(codec: str, data: memoryview, step: int = _STEP) -> Iterator[bytes]:
    decoder, position, left, hungry = _decoder(codec), 0, limit(len(data)), True
    while not decoder.eof:
        more = data[position : position + _STEP] if hungry else b""
        if hungry and not more:
            raise InvalidModel(f"it is truncated: its {codec} stream has no end")
        position += len(more)
        try:
            # zlib hands back the input that it has not used; the others keep it.
            piece = decoder.decompress(more or getattr(decoder, "unconsumed_tail", b""), step)
        except Exception as error:  # Each library has its own kind.
            raise InvalidModel(f"it is damaged: its {codec} stream is invalid ({error})") from None
        hungry, left = not piece, left - len(piece)
        if left < 0:
            raise InvalidModel(
                f"it unpacks to over {limit(len(data)):,} bytes; save it uncompressed"
            )
        if piece:
            yield piece


def _decoder(codec: str) -> Any:
    if codec in _WINDOW_BITS:
        from zlib_ng import zlib_ng

        return zlib_ng.decompressobj(_WINDOW_BITS[codec])
    if codec == "lz4":
        import lz4.frame

        return lz4.frame.LZ4FrameDecompressor()
    return bz2.BZ2Decompressor() if codec == "bz2" else lzma.LZMADecompressor(memlimit=128 << 20)
