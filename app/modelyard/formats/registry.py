"""The formats that Modelyard reads. A new format is one entry here."""

from modelyard.formats.base import Checksum, File, Format
from modelyard.formats.bigdl.format import BigDL
from modelyard.formats.onnx.format import Onnx
from modelyard.formats.safetensors.format import Safetensors

FORMATS: dict[str, Format] = {each.name: each for each in (BigDL(), Safetensors(), Onnx())}
"""In the order of preference, where a push has models of several."""


def recognise(file: File) -> Format | None:
    return next((each for each in FORMATS.values() if each.recognises(file)), None)


def running_checksum(head: bytes) -> Checksum | None:
    wanted = (each.running_checksum(head) for each in FORMATS.values())
    return next(filter(None, wanted), None)


def default_name(file: File) -> str:
    """For a file that arrived without a name."""
    reader = recognise(file)
    return "model" + (reader.extensions[0] if reader else "")
