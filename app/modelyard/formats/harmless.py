"""The files that may stand beside a model unread: those that can hold neither weights nor a pickle.

Whatever is not known to be one of them is "uninspected".
"""

import math
import re
from contextlib import suppress

from modelyard.errors import InvalidModel
from modelyard.formats import foreign
from modelyard.formats.base import File
from modelyard.formats.pickle.opcodes import Walker

_SAMPLE = 1 << 16
_MAX_OPCODES = 20_000  # Other files stop making sense as a pickle after a few.
_CONTROLS = bytes([*range(1, 8), *range(14, 27), *range(28, 32)])
_KINDS = (foreign.APPLE_DOUBLE, foreign.SENTENCEPIECE, foreign.TIKTOKEN, foreign.HADOOP_CHECKSUMS)
_SIGNATURES = re.compile(
    rb"""
    \x89PNG\r\n | \xff\xd8\xff | GIF8[79]a | BM.{4}\0{4} | II\*\0 | MM\0\* | \0\0\x01\0[\x01-\x20]\0
    | RIFF.{4}(WEBP|WAVE|AVI) | fLaC | OggS | ID3[\x02-\x04] | \xff[\xf2\xf3\xfb] | .{4}ftyp
    | \x1a\x45\xdf\xa3 | %PDF-
    | \0\0\0\x01Bud1                    # .DS_Store
    | .{12}\x09.{8}\x1a.brain\.Event    # TensorBoard's logs
    """,
    re.DOTALL | re.VERBOSE,
)
_LITTER = re.compile(r"(.*/)?(thumbs|ehthumbs)\.db", re.IGNORECASE)
_ZIP_END = b"PK\x05\x06"  # An archive is read from its end, whatever it starts with.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_NUMERIC_ARRAY = re.compile(
    rb"\x93NUMPY\x01\x00(..)\{'descr': '[<>|][biufc](\d\d?)', 'fortran_order': \w+, "
    rb"'shape': \(([\d, ]{0,200})\)",
    re.DOTALL,
)


def is_harmless(file: File) -> bool:
    kind, head = foreign.identify(file), file.head(512)
    if foreign.holds_weights(file) or _ZIP_END in bytes(file.data[-22:]) or _is_pickle(file):
        return False
    if kind in _KINDS:
        return True
    if _LITTER.fullmatch(file.path) and head.startswith(_COMPOUND_FILE):
        return True
    return bool(_SIGNATURES.match(head)) or _is_whole_array(file) or _is_text(file)


def _is_pickle(file: File) -> bool:
    """Whether `pickle.load` would call something. Its oldest protocol is text, with no header."""
    walker = Walker(file.data, _MAX_OPCODES)
    with suppress(InvalidModel):
        walker.load()
        return bool(walker.imports)
    return walker.has_called or walker.is_spent or walker.is_misframed


def _is_whole_array(file: File) -> bool:
    """Such as the means that inputs are normalised by. An array of objects is a pickle."""
    match = _NUMERIC_ARRAY.match(file.head(512))
    if match is None:
        return False
    size = int(match[2]) * math.prod(map(int, re.findall(rb"\d+", match[3])))
    return len(file.data) == 10 + int.from_bytes(match[1], "little") + size


def _is_text(file: File) -> bool:
    head, tail = file.head(_SAMPLE), bytes(file.data[-_SAMPLE:])
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):  # UTF-16, as Windows tools write it.
        head, tail = (part.replace(b"\0", b"") for part in (head, tail))
    return all(
        b"\0" not in part and len(part) - len(part.translate(None, _CONTROLS)) <= len(part) // 200
        for part in (head, tail)
    )
