"""The formats that Modelyard reads. A new format is one entry here."""

from modelyard.formats.base import Checksum, File, Format
from modelyard.formats.bigdl.format import BigDL

FORMATS: dict[str, Format] = {each.name: each for each in (BigDL(),)}


def recognise(file: File) -> Format | None:
    return next((each for each in FORMATS.values() if each.recognises(file)), None)


def running_checksum(head: bytes) -> Checksum | None:
    wanted = (each.running_checksum(head) for each in FORMATS.values())
    return next(filter(None, wanted), None)


def default_name(file: File) -> str:
    """For a file that arrived without a name."""
    reader = recognise(file)
    return "model" + (reader.extensions[0] if reader else "")
