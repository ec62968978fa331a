"""How the files of each format are named. Readers go by content; these tell what to expect."""

EXTENSIONS: dict[str, tuple[str, ...]] = {
    "bigdl": (".bigdl", ".model", ".weights"),
    "safetensors": (".safetensors", ".safetensors.index.json"),
    "onnx": (".onnx",),
    "pytorch": (".pt", ".pth", ".pt2", ".ptl", ".ckpt", ".bin", ".bin.index.json"),
    "tensorflow": (".pb",),
    "keras": (".keras", ".h5", ".hdf5"),
    "tflite": (".tflite",),
    "gguf": (".gguf",),
    "xgboost": (".ubj", ".xgb", ".bst"),
    "lightgbm": (".lgb",),
    "mlflow": (),
    "pickle": (".pkl", ".pickle", ".joblib", ".skops"),
}
"""By format. The first of each is for a file that arrives without a name."""

AMBIGUOUS = (
    ".model",
    ".weights",
    ".pth",
    ".ckpt",
    ".bin",
    ".pb",
    ".h5",
    ".hdf5",
    ".xgb",
    ".bst",
    ".lgb",
)
"""Those that other tools, or forms that no reader knows, use too. Any other is a promise: a file
named so must be a valid model."""

_UNREAD = (".mlmodel", ".msgpack", ".npz", ".onnx_data", ".ort", ".ot", ".engine", ".plan")

WEIGHTS = (*(each for own in EXTENSIONS.values() for each in own), *_UNREAD)
"""Of every file that probably holds a model, whether or not Modelyard reads it."""


def promised_format(path: str) -> str | None:
    """The format that a file of this name must be in."""
    name = path.lower()
    if name.endswith(AMBIGUOUS):
        return None
    return next((format for format, own in EXTENSIONS.items() if name.endswith(own)), None)


def names_weights(path: str) -> bool:
    return path.lower().endswith(WEIGHTS) and not path.lower().endswith(".json")
