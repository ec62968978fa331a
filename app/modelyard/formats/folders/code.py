"""The code that a folder makes its loader run, apart from what its pickles import."""

import posixpath
import re
from collections.abc import Iterator

from modelyard.formats.folders import mlflow
from modelyard.formats.folders.folder import Folder, beside, mapping, text, texts

# Servers run these by their names alone: Triton, SageMaker, Hugging Face's endpoints, torch.hub.
_ENTRY_POINTS = re.compile(
    r"(.*/)?([0-9]+/model|code/inference|handler|pipeline|hubconf|custom_generate/generate)\.py"
)
_NATIVE = re.compile(r".*\.(so(\.[0-9]+)*|dll|dylib|pyd|pyc)", re.IGNORECASE)
_ACTIVATION = re.compile(r"torch\.nn\.(modules\.(activation|linear)\.)?[A-Z]\w*")
_LIBRARIES = ("diffusers", "transformers", "sentence_transformers")
# In model_index.json, a library may also be one of diffusers' own pipelines.
_PIPELINES = re.compile(
    r"(alt|latent|stable|versatile|vq)_diffusion|stable_diffusion_(safe|xl)|deepfloyd_if|kolors"
)


def find(folder: Folder) -> Iterator[str]:
    for path in folder.files:
        name = posixpath.basename(path)
        if _ENTRY_POINTS.fullmatch(path):
            yield f"{path}: a script that model servers run"
        elif _NATIVE.fullmatch(path):
            yield f"{path}: compiled code"
        elif name.endswith("config.json"):
            yield from (f"{path}: {each}" for each in _remote_classes(path, folder))
        elif name == "model_index.json":
            yield from (f"{path}: {each}" for each in _pipeline_classes(path, folder))
        elif name == mlflow.NAME:
            yield from (f"{path}: {each}" for each in mlflow.code(path, folder))
        elif name == "modules.json":
            yield from (f"{path}: {each}" for each in _module_classes(path, folder))


def _remote_classes(path: str, folder: Folder) -> Iterator[str]:
    """What transformers imports with `trust_remote_code`, and PEFT's automatic classes without."""
    config = folder.settings(path)
    classes = config.get("auto_map")
    for each in mapping(classes).values() or [classes]:
        yield from texts(each)
    for pipeline in mapping(config.get("custom_pipelines")).values():
        yield from texts(mapping(pipeline).get("impl"))
    yield from filter(_is_foreign, texts(mapping(config.get("auto_mapping")).get("parent_library")))
    if "in_features" in config:  # A Dense module of sentence-transformers imports and calls this.
        named = texts(config.get("activation_function"))
        yield from (name for name in named if "." in name and not _ACTIVATION.fullmatch(name))


def _pipeline_classes(path: str, folder: Folder) -> Iterator[str]:
    for name, value in folder.settings(path).items():
        if isinstance(value, list) and len(pair := texts(value)) == len(value) == 2:
            local = beside(path, f"{name}/{pair[0]}.py") in folder.files
            if (
                local
                or name == "_class_name"
                or (_is_foreign(pair[0]) and not _PIPELINES.fullmatch(pair[0]))
            ):
                yield ".".join(pair)


def _module_classes(path: str, folder: Folder) -> Iterator[str]:
    listed = folder.document(path)
    for module in listed if isinstance(listed, list) else ():
        name = text(mapping(module).get("type"))
        if name and "path" in module and _is_foreign(name):
            yield name


def _is_foreign(name: str) -> bool:
    return name.partition(".")[0] not in _LIBRARIES
