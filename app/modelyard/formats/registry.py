"""The formats that Modelyard reads. A new format is one entry here."""

from importlib import import_module
from importlib.util import find_spec

from modelyard.formats.base import Checksum, File, Format

_READERS = {
    "bigdl": "bigdl.format.BigDL",
    "safetensors": "safetensors.format.Safetensors",
    "onnx": "onnx.format.Onnx",
    "pytorch": "pytorch.format.PyTorch",
    "tensorflow": "tensorflow.format.TensorFlow",
    "keras": "keras.format.Keras",
    "tflite": "tflite.format.TFLite",
    "gguf": "gguf.format.Gguf",
    "xgboost": "xgboost.format.XGBoost",
    "lightgbm": "lightgbm.format.LightGBM",
    "pickle": "pickle.format.Pickle",
    "mlflow": "folders.mlflow.MLflow",
}
"""Each format's class, in the order of preference where a push has models of several."""

FORMATS: dict[str, Format] = {}
MISSING: dict[str, str] = {}
"""The readers whose libraries a client lacks, with the cause. A server lacks none."""

for _name, _path in _READERS.items():
    _module, _, _class = _path.rpartition(".")
    try:
        FORMATS[_name] = getattr(import_module(f"modelyard.formats.{_module}"), _class)()
    except Exception as error:  # Also from a library that is there, but too old.
        if find_spec("modelyard.services"):
            raise
        MISSING[_name] = str(error)


def recognise(file: File) -> Format | None:
    return next((each for each in FORMATS.values() if each.recognises(file)), None)


def running_checksum(head: bytes) -> Checksum | None:
    wanted = (each.running_checksum(head) for each in FORMATS.values())
    return next(filter(None, wanted), None)


def default_name(file: File) -> str:
    """For a file that arrived without a name."""
    reader = recognise(file)
    return "model" + (reader.extension_for(file) if reader else "")
