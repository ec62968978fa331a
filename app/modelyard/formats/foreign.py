"""Names what a file is when it is not a model that we read, so that a refusal can say why."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from modelyard.domain.extensions import names_weights
from modelyard.errors import InvalidModel
from modelyard.formats.base import File, blaming

_HEAD = 4096
_BINARY = re.compile(rb"[\x00-\x08]")


class Kind(NamedTuple):
    what: str
    advice: str = ""
    weights: bool = False  # Whether it is a model of a format that we do not read.
    storable: bool = True  # Whether someone might mean to store it.

    def __str__(self) -> str:
        return f"this is {self.what}" + (f"; {self.advice}" if self.advice else "")


EMPTY = Kind("an empty file", storable=False)
LFS_POINTER = Kind(
    "a Git LFS pointer, not the file that it points to", "run `git lfs pull`", storable=False
)
APPLE_DOUBLE = Kind("macOS metadata about another file")
SENTENCEPIECE = Kind("a SentencePiece vocabulary")
TIKTOKEN = Kind("a tiktoken vocabulary")
HADOOP_CHECKSUMS = Kind("a Hadoop checksum file")
_UNPACK = "if it only wraps a model's files, push those"

_SIGNATURES = [
    (rb"\Z", EMPTY),
    (rb"(\xef\xbb\xbf)?version https://git-lfs", LFS_POINTER),
    (rb"\x00\x05\x16\x07", APPLE_DOUBLE),
    (
        rb"\xac\xed\x00\x05",
        Kind("Java-serialized", "save it with saveModule, not save, in BigDL", weights=True),
    ),
    (
        rb"\x80[\x02-\x05][\x95c}(\]].*?(joblib|sklearn)",
        Kind("a joblib or scikit-learn pickle", weights=True),
    ),
    (rb"\x80[\x02-\x05][\x95c}(\]]", Kind("a Python pickle", weights=True)),
    (rb"\x89HDF\r\n", Kind("an HDF5 file that holds no Keras model", weights=True)),
    (rb"\x93NUMPY", Kind("a NumPy array")),
    (rb"PK\x03\x04", Kind("a zip archive", _UNPACK)),
    (rb"\x1f\x8b\x08", Kind("gzip-compressed", _UNPACK)),
    (rb"\x28\xb5\x2f\xfd", Kind("zstd-compressed", _UNPACK)),
    (rb".{257}ustar", Kind("a tar archive", _UNPACK)),
    (rb"crc\x00", HADOOP_CHECKSUMS),
    (rb"(\x0a.\x0a[^\x00].{1,40}?\x15.{4}(\x18[\x01-\x06])?){3}", SENTENCEPIECE),
    (rb"([A-Za-z0-9+/]+=* \d+\r?\n){3}", TIKTOKEN),
    (rb"(svm|solver)_type \w+\r?\n", Kind("a LIBSVM or LIBLINEAR model", weights=True)),
    (
        rb"(binf)?.{137}\x00{7}(binary|multi|reg|rank|count|survival):",
        Kind(
            "an XGBoost model in the binary form that XGBoost 3.1 dropped",
            "load it in an earlier release, and save it as .ubj or .json",
            weights=True,
        ),
    ),
    (rb"CBM1", Kind("a CatBoost model", weights=True)),
    (
        rb'\s*\{\s*"(ctr_data|features_info|model_info)"\s*:.*"(float|categorical)_features"',
        Kind("a CatBoost model", weights=True),
    ),
    (rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<PMML\b", Kind("a PMML model", weights=True)),
    (
        rb'\s*\{\s*"name"\s*:\s*"tree"\s*,\s*"version"|\s*\[?\s*\{\s*"nodeid"|booster\[0\]:',
        Kind(
            "a dump of trees, which LightGBM and XGBoost cannot load",
            "save the model with save_model",
            weights=True,
        ),
    ),
    (
        rb"(\xef\xbb\xbf)?\s*<(?i:!doctype html|html|head|body|\?xml)",
        Kind(
            "an HTML or XML page", "a failed download may have saved its error page", storable=False
        ),
    ),
    (
        rb'(name: "[^\n]*\s+)?(subModules \{|weight \{|bias \{|moduleType: ")',
        Kind("a BigDL definition in text form, from saveDefinition", "save it with saveModule"),
    ),
]
_PATTERNS = [(re.compile(pattern, re.DOTALL), kind) for pattern, kind in _SIGNATURES]


def identify(file: File) -> Kind | None:
    head = file.head(_HEAD)
    return next((kind for pattern, kind in _PATTERNS if pattern.match(head)), None)


def holds_weights(file: File) -> bool:
    kind = identify(file)
    named = names_weights(file.path) or ".data-0" in file.path  # TensorFlow's shards.
    return (
        kind.weights or (named and kind not in (APPLE_DOUBLE, SENTENCEPIECE, TIKTOKEN))
        if kind
        else named
    )


@contextmanager
def reading(file: File) -> Iterator[None]:
    """Name the file in any complaint, and the transfer in its place if that is the cause."""
    with blaming(file.path):
        try:
            yield
        except InvalidModel:
            if damage := transfer_damage(file):
                raise InvalidModel(damage) from None
            raise


def transfer_damage(file: File) -> str | None:
    """What happened to a file on its way, if that shows."""
    head = file.head(1 << 20)
    if head.startswith(bytes(64)):
        return "it has zeros in place of a header, as a download or copy that broke off may leave"
    if not _BINARY.search(head):
        return None
    if head.count(b"\n") == head.count(b"\r\n") > 2:
        return "every LF byte in it became CRLF, as in a text-mode transfer or Git's autocrlf"
    if head.count("\ufffd".encode()) > 2 and b"\xff" not in head:
        return "it was decoded as UTF-8 text and written back, which replaced some of its bytes"
    return None
