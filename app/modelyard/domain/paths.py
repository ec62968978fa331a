"""The rules for the paths of a version's files, which must be safe to write on any disk."""

import re
import unicodedata

from modelyard.errors import InvalidRequest

MAX_PATH_BYTES = 1024
MAX_SEGMENT_BYTES = 255

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_UNDECODED = re.compile(r"[\ud800-\udfff\ufffd]")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:")

_LITTER = r"__pycache__|__macosx|thumbs\.db|desktop\.ini|.*:zone\.identifier"
_HIDDEN_BUT_KEPT = (
    r"gitattributes|gitignore|gitkeep|keep"
    r"|metadata|index|data-\d+-of-\d+"  # Parts of PyTorch's and TensorFlow's checkpoints.
    r"|zarray|zattrs|zgroup|zmetadata"  # Zarr, in which JAX's checkpoints are.
    r"|[^._].*\.crc"  # Hadoop's checksums.
)
SKIPPED_NAME = rf"^(?:{_LITTER}|\.(?!(?:{_HIDDEN_BUT_KEPT})$).*)$"
"""The names of the files and folders that a push of a folder leaves out, in any letter case.

Hidden files are where secrets live. The upload page reads this as a JavaScript expression.
"""


def is_skipped(name: str) -> bool:
    return bool(re.match(SKIPPED_NAME, name, re.IGNORECASE | re.DOTALL))


def parse_path(text: str) -> str:
    path = text.removeprefix("./")
    if problem := _problem(path):
        raise InvalidRequest(f"the file name {text[:200]!r} {problem}")
    return path


def _problem(path: str) -> str | None:
    segments = path.split("/")
    if _CONTROL.search(path):
        return "has a control character"
    if _UNDECODED.search(path):
        return "is not valid UTF-8"
    if "\\" in path:
        return "has a backslash; separate folders with '/'"
    if _ABSOLUTE.match(path):
        return "is absolute; give it relative to the model's folder"
    if not all(segment.strip(". ") for segment in segments):
        return "has an empty, '.' or '..' part, which could leave the model's folder"
    if len(path.encode()) > MAX_PATH_BYTES:
        return f"is longer than {MAX_PATH_BYTES} bytes"
    if any(len(segment.encode()) > MAX_SEGMENT_BYTES for segment in segments):
        return f"has a part longer than {MAX_SEGMENT_BYTES} bytes"
    return None


def fold_path(path: str) -> str:
    """What is left of a path where case, Unicode form and final dots and spaces do not count."""
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFD", path).casefold())
    return "/".join(segment.rstrip(". ") for segment in folded.split("/"))


class PathSet:
    """The paths of one version. Refuses one that would overwrite another on some disk."""

    def __init__(self) -> None:
        self._files: dict[str, str] = {}
        self._folders: dict[str, str] = {}

    def add(self, text: str) -> str:
        path = parse_path(text)
        key = fold_path(path)
        folders = [key[:index] for index, char in enumerate(key) if char == "/"]
        if other := self._files.get(key):
            raise InvalidRequest(
                f"two files are named {path!r}"
                if other == path
                else f"{other!r} and {path!r} would be one file on a case-insensitive disk"
            )
        for other in (self._folders.get(key), *map(self._files.get, folders)):
            if other:
                raise InvalidRequest(f"{other!r} and {path!r} use one name for a file and a folder")
        self._files[key] = path
        self._folders.update(dict.fromkeys(folders, path))
        return path
