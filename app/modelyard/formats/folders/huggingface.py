"""The folders that transformers, diffusers and sentence-transformers save."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from modelyard.domain.description import Description
from modelyard.domain.versions import FileRole
from modelyard.errors import InvalidModel, sample
from modelyard.formats import foreign
from modelyard.formats.base import File, blaming
from modelyard.formats.documents import check_json, parse_json
from modelyard.formats.folders import consistency, packed, tasks
from modelyard.formats.folders.folder import Folder, beside, mapping

CONFIG = "config.json"
PIPELINE = "model_index.json"
_MODULES = "modules.json"

WEIGHTS = re.compile(
    r"(.*/)?(model|(diffusion_)?pytorch_model)(\.\w+)?(-\d+-of-\d+)?"
    r"\.(safetensors|bin)(\.index(\.\w+)?\.json)?"
)
"""The names that `from_pretrained` looks for."""

_PARSED = frozenset(
    f"{name}.json"
    for name in (
        *("tokenizer", "tokenizer_config", "special_tokens_map", "added_tokens", "adapter_config"),
        *("generation_config", "preprocessor_config", "processor_config", "scheduler_config"),
        *("model_index", "sentence_bert_config", "config_sentence_transformers"),
    )
)
# Any project may have files of these names, in any dialect of JSON.
_COMMON = (CONFIG, "vocab.json", _MODULES)
_OWN_CONFIG = re.compile(rb'"(model_type|architectures|_class_name|transformers_version)"')
_VOCABULARIES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model")
_LOADED_TEXTS = ("vocab.txt", "merges.txt")
_NORMALIZER = 3  # The last field that every SentencePiece model has.


def places(main: str, folder: Folder) -> list[str]:
    """Where the models lie that are loaded together with this one."""
    if path := folder.above(main, PIPELINE):
        return [beside(path, name) for name in _components(folder.settings(path))]
    if not (WEIGHTS.fullmatch(main) and _is_transformers(folder.settings(beside(main, CONFIG)))):
        return []
    return [main, *_modules(beside(main, _MODULES), folder)]


def _components(pipeline: dict[str, Any]) -> Iterator[str]:
    """Each is given as its library and its class, or as two nulls if it is left out."""
    for name, value in pipeline.items():
        if isinstance(value, list) and len(value) == 2 and all(type(v) is str for v in value):
            yield name


def _modules(path: str, folder: Folder) -> Iterator[str]:
    listed = folder.document(path)
    for module in listed if isinstance(listed, list) else ():
        if isinstance(name := mapping(module).get("path"), str) and name:
            yield beside(path, name)


def _is_transformers(config: dict[str, Any]) -> bool:
    return isinstance(config.get("model_type"), str) and "_class_name" not in config


def check_files(folder: Folder, roles: Mapping[str, FileRole]) -> None:
    """What a loader parses must be whole."""
    homes = {
        posixpath.dirname(path)
        for path, file in folder.files.items()
        if posixpath.basename(path) in _PARSED
        or (posixpath.basename(path) == CONFIG and _OWN_CONFIG.search(file.head(1 << 16)))
    }
    weighted = {posixpath.dirname(path) for path in folder.files if WEIGHTS.fullmatch(path)}
    for path, file in folder.files.items():
        home, name = posixpath.split(path)
        with folder.judging(), blaming(path):
            if home in homes or (name == CONFIG and home in weighted and _is_cut(file)):
                _check_file(file, name, roles[path])
            if name == PIPELINE:
                named = (beside(path, each) for each in _components(folder.settings(path)))
                if missing := [each for each in named if not folder.under(each)]:
                    # The caller of `from_pretrained` may pass them in.
                    folder.warnings.append(f"{path} names {sample(missing)}, which is missing")


def _is_cut(file: File) -> bool:
    return not bytes(file.data[-64:]).rstrip().endswith(b"}")


def _check_file(file: File, name: str, role: FileRole) -> None:
    parsed, kind = name in _PARSED or name in _COMMON, foreign.identify(file)
    unread = role == "uninspected" and WEIGHTS.fullmatch(name)
    if parsed or unread or name in (*_VOCABULARIES, *_LOADED_TEXTS):
        mistaken = kind and not kind.storable and (kind != foreign.EMPTY or name != "merges.txt")
        if cause := kind if mistaken else foreign.transfer_damage(file):
            raise InvalidModel(str(cause))
    if parsed:
        check_json(file.data)
    elif name in _VOCABULARIES and kind == foreign.SENTENCEPIECE:
        from modelyard.formats.wire import Scanner

        numbers = {field[0] for field in Scanner(file.data).fields(0, len(file.data))}
        if _NORMALIZER not in numbers:
            raise InvalidModel("it is truncated: the settings after its vocabulary are missing")


def refine(model: Description, folder: Folder) -> None:
    main = model.files[0]
    exported = posixpath.basename(posixpath.dirname(main)) == "onnx"
    path = beside(main, CONFIG)
    if exported and path not in folder.files:
        path = beside(main, f"../{CONFIG}")
    config = folder.settings(path)
    loaded = bool(WEIGHTS.fullmatch(main))
    if not (_is_transformers(config) and (loaded or model.format == "onnx")):
        return
    model.details["library"] = "transformers"
    tasks.describe(model, config)
    if loaded:
        with blaming(f"{path} contradicts {main}"):
            model.warnings += consistency.check(model, config)
        packed.count_tied_once(model, config)
        _check_tokenizer(beside(main, "tokenizer.json"), config, folder)


def _check_tokenizer(path: str, config: dict[str, Any], folder: Folder) -> None:
    """Added tokens are left out: some models have a few that they never embed."""
    size, count = config.get("vocab_size"), 0

    def take(*_: Any) -> None:
        nonlocal count
        count += 1

    if path in folder.files and type(size) is int and not consistency.is_composite(config):
        with suppress(InvalidModel):
            parse_json(
                folder.files[path].data,
                {("model", "vocab"): take, ("model", "merges"): lambda *_: None},
            )
        if count > size:
            folder.warnings.append(
                f"{path} has {count:,} tokens, but the model embeds only {size:,}; "
                "it may be another model's"
            )
