"""Hadoop's `.NAME.crc` files, which it checks whenever it reads NAME from a local disk."""

import zlib
from collections.abc import Iterator, Mapping

from modelyard.formats.base import File

_SAMPLED_BLOCKS = 256


def checksum_path(path: str) -> str:
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name}.crc"


def stale_checksums(files: Mapping[str, File]) -> Iterator[str]:
    """A warning for each checksum file left over from another save."""
    for path, file in files.items():
        checksums = files.get(checksum_path(path))
        if checksums and checksums.head(4) == b"crc\0" and not _matches(checksums.data, file.data):
            yield f"{checksums.path} does not match {path}; BigDL will not load it beside that file"


def _matches(checksums: memoryview, data: memoryview) -> bool:
    size = int.from_bytes(checksums[4:8], "big")
    count = len(checksums) // 4 - 2
    if size == 0 or count != -(-len(data) // size):
        return False
    # Every save writes new ids throughout the file, so a sample tells two saves apart.
    return all(
        zlib.crc32(data[index * size : (index + 1) * size]).to_bytes(4, "big")
        == checksums[8 + 4 * index : 12 + 4 * index]
        for index in range(0, count, 1 + count // _SAMPLED_BLOCKS)
    )
