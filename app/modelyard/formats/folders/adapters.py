"""PEFT adapters, which hold only their difference from a base model."""

import re
from dataclasses import replace

from modelyard.domain.description import Card, Description, show_shape
from modelyard.errors import InvalidModel
from modelyard.formats.folders import huggingface
from modelyard.formats.folders.folder import Folder, beside, text

CONFIG = "adapter_config.json"

# A version's number, a commit or id, or a label such as v1.2. Aliases and branches move.
_PINNED = re.compile(r"[0-9]+|[0-9a-f]{7,64}|v?[0-9]+(\.[0-9]+)*([-+][\w.]+)?")
_TASKS = {
    "CAUSAL_LM": "text-generation",
    "SEQ_2_SEQ_LM": "text2text-generation",
    "SEQ_CLS": "text-classification",
    "TOKEN_CLS": "token-classification",
    "QUESTION_ANS": "question-answering",
    "FEATURE_EXTRACTION": "feature-extraction",
}


def _config_of(main: str, folder: Folder) -> str | None:
    path = beside(main, CONFIG)
    return path if path in folder.files and not huggingface.WEIGHTS.fullmatch(main) else None


def check(model: Description, folder: Folder) -> None:
    path = _config_of(model.files[0], folder)
    config = folder.settings(path)
    rank = config.get("r")
    varies = config.get("rank_pattern") or config.get("target_parameters")
    if config.get("peft_type") == "LORA" and type(rank) is int and not varies:
        for tensor in model.tensors:
            if tensor.name.endswith(".lora_A.weight") and tensor.shape[:1] not in ((rank,), (0,)):
                raise InvalidModel(
                    f"{path} contradicts {model.files[0]}: its r is {rank:,}, but {tensor.name} is "
                    f"{show_shape(tensor.shape)}"
                )


def annotate(model: Description, folder: Folder) -> None:
    path = _config_of(model.files[0], folder)
    if path is None:
        return
    config, card = folder.settings(path), model.card or Card()
    base, revision = text(config.get("base_model_name_or_path")), text(config.get("revision"))
    model.details["library"] = "peft"
    model.card = replace(
        card,
        task=card.task or _TASKS.get(text(config.get("task_type")) or ""),
        base_models=list(dict.fromkeys([base, *card.base_models])) if base else card.base_models,
        base_revision=revision,
        adapter=True,
    )
    if base is None:
        folder.warnings.append(f"{path} names no base model")
    elif not _PINNED.fullmatch(revision or base.partition("@")[2]):
        folder.warnings.append(
            f"the adapter does not pin its base {base}, so any push there changes what it "
            f'predicts; set "revision" in {path} to a version number or a commit'
        )
