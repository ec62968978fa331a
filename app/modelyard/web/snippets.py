"""Code to copy, which pulls a version and loads it with the library that its files are for."""

import json
import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

from modelyard.domain.versions import Version
from modelyard.formats.registry import FORMATS

# A folder that has all of some files, the first that fits.
_BY_FILES = {
    ("MLmodel",): "import mlflow.pyfunc\nmodel = mlflow.pyfunc.load_model({folder})",
    ("model_index.json",): (
        "from diffusers import DiffusionPipeline\n"
        "pipeline = DiffusionPipeline.from_pretrained({folder})"
    ),
    ("adapter_config.json",): (
        "from peft import AutoPeftModel\nmodel = AutoPeftModel.from_pretrained({folder})"
    ),
    ("modules.json", "config.json"): (
        "from sentence_transformers import SentenceTransformer\n"
        "model = SentenceTransformer({folder})"
    ),
}
_TRANSFORMERS = "from transformers import AutoModel\nmodel = AutoModel.from_pretrained({folder})"
_PIPELINE = "from transformers import pipeline\nmodel = pipeline({task}, model={folder})"
_PREPROCESSORS = {"tokenizer.json", "tokenizer_config.json", "preprocessor_config.json"}
_PICKLE = "import joblib\n# This runs code that the file names.\nmodel = joblib.load({file})"

# By format and extension, or else by format.
BY_FORMAT = {
    "onnx": "import onnxruntime\nsession = onnxruntime.InferenceSession({file})",
    "safetensors": "from safetensors.torch import load_file\nweights = load_file({file})",
    "bigdl": "from bigdl.dllib.nn.layer import Model\nmodel = Model.loadModel({files})",
    "pytorch": "import torch\nweights = torch.load({file}, weights_only=True)",
    "pytorch.pt2": "import torch\nmodel = torch.export.load({file}).module()",
    "tensorflow": "import tensorflow as tf\nmodel = tf.saved_model.load({parent})",
    "keras": "import keras\nmodel = keras.saving.load_model({file})",
    "tflite": "from ai_edge_litert.interpreter import Interpreter\nmodel = Interpreter({file})",
    "gguf": "from llama_cpp import Llama\nmodel = Llama({file})",
    "xgboost": "import xgboost\nmodel = xgboost.Booster(model_file={file})",
    "lightgbm": "import lightgbm\nmodel = lightgbm.Booster(model_file={file})",
    "pickle": _PICKLE,
    "pickle.skops": "import skops.io\nmodel = skops.io.load({file})",
}
_TORCHSCRIPT = "import torch\nmodel = torch.jit.load({file})"
_KERAS_WEIGHTS = (
    "# Build the model first: this file has only its weights.\nmodel.load_weights({file})"
)
_FROZEN_GRAPH = (
    'import tensorflow as tf\ngraph = tf.compat.v1.GraphDef.FromString(open({file}, "rb").read())'
)


class Snippet(NamedTuple):
    title: str
    code: str


def snippets(version: Version, ref: str | int, origin: str) -> list[Snippet]:
    wanted, folder = f"{version.model}@{ref}", version.model.partition("/")[2]
    pull = (
        f"from modelyard.client import Client\n"
        f"client = Client({_quoted(origin)})\n"
        f"client.pull({_quoted(wanted)}, {_quoted(folder)})"
    )
    archive = f"{origin}/api/v1/models/{version.model}/versions/{version.number}/archive.tar"
    return [
        Snippet("Python", "\n\n".join(filter(None, (pull, _loading(version, folder))))),
        Snippet("Command line", f"modelyard pull {wanted} -o {folder}"),
        Snippet(
            "curl", f'curl -fO --oauth2-bearer "$MODELYARD_TOKEN" \\\n  {shlex.quote(archive)}'
        ),
    ]


def _loading(version: Version, folder: str) -> str | None:
    if version.format not in FORMATS:
        return None
    own = [file.path for file in version.files if file.role == "model"]
    extensions = tuple(FORMATS[version.format].extensions)
    own.sort(key=lambda path: (not path.lower().endswith(extensions), "saved_model" not in path))
    main, task = PurePosixPath(folder, *own[:1]), version.card and version.card.task
    code = _template(version, main)
    return code and code.format(
        folder=_quoted(folder),
        file=_quoted(str(main)),
        parent=_quoted(str(main.parent)),
        files=", ".join(_quoted(f"{folder}/{path}") for path in own[:2]),
        task=_quoted(str(task)),
    )


def _template(version: Version, main: PurePosixPath) -> str | None:
    paths, format = {file.path for file in version.files}, version.format
    from_hub = format in ("safetensors", "pytorch")
    for needed, code in _BY_FILES.items():
        if paths.issuperset(needed) and (from_hub or needed == ("MLmodel",)):
            return code
    if from_hub and "config.json" in paths and paths & _PREPROCESSORS:
        return _PIPELINE if version.card and version.card.task else _TRANSFORMERS
    if format == "pytorch" and version.details.get("form") == "torchscript":
        return _TORCHSCRIPT
    if format == "keras" and main.name.endswith(".weights.h5"):
        return _KERAS_WEIGHTS
    if format == "tensorflow" and main.stem != "saved_model":
        return _FROZEN_GRAPH
    return BY_FORMAT.get(format + main.suffix.lower()) or BY_FORMAT.get(format)


def _quoted(text: str) -> str:
    """As a Python string, whatever a file's name holds."""
    return json.dumps(text, ensure_ascii=False)
