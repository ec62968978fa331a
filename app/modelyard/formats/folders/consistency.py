"""Whether a transformers configuration fits the weights beside it.

There is no table of architectures. Each rule holds for all that keep to the library's names, and
says nothing of the others.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from modelyard.domain.description import Description, Tensor, show_shape
from modelyard.errors import InvalidModel
from modelyard.formats.folders import tasks

_EMBEDDING = re.compile(r"(\w+\.){0,3}(word_embeddings|embed_tokens|wte|shared|embed_in)\.weight")
_HEAD = re.compile(r"(classifier|score|classification_head)\.([\w.]+\.)?weight")
_NUMBERED = re.compile(r"(.*?)\.([0-9]{1,6})\.")
_WIDTHS = ("hidden_size", "n_embd", "d_model", "dim")
_INNER_WIDTHS = ("intermediate_size", "d_ff", "hidden_dim")
_DEPTHS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers")


def is_composite(config: dict[str, Any]) -> bool:
    """Its own sizes then need not be those of any of its parts."""
    return any(isinstance(value, dict) and "model_type" in value for value in config.values())


def check(model: Description, config: dict[str, Any]) -> Iterator[str]:
    """Raises for what `from_pretrained` fails on, or fills with random values. Yields warnings."""
    if "auto_map" in config or not model.tensors:  # Its own code may read any key as it likes.
        return
    _check_labels(model.tensors, config)
    if is_composite(config):
        return
    embeddings = [t for t in model.tensors if len(t.shape) == 2 and _EMBEDDING.fullmatch(t.name)]
    packed = any(key.startswith(("quantization", "compression")) for key in config)
    if embeddings and not packed:
        _check_sizes(embeddings[0], model.tensors, config)
    yield from _check_depth(model.tensors, config)


def _first(config: dict[str, Any], keys: tuple[str, ...]) -> Iterator[tuple[str, int]]:
    found = [(key, config[key]) for key in keys if type(config.get(key)) is int and config[key] > 0]
    yield from found[:1]


def _check_labels(tensors: list[Tensor], config: dict[str, Any]) -> None:
    labels = config.get("id2label")
    classifies = (tasks.task(config) or "").endswith("-classification")
    heads = [t for t in tensors if len(t.shape) == 2 and _HEAD.fullmatch(t.name)]
    if not (classifies and heads and isinstance(labels, dict)):
        return
    # A head that is packed into one column tells nothing.
    if all(head.shape[0] != len(labels) and head.shape[1] != 1 for head in heads):
        head = min(heads, key=lambda each: each.shape[0])
        raise InvalidModel(f"it has {len(labels):,} labels, but {_show(head)}")


def _check_sizes(embedding: Tensor, tensors: list[Tensor], config: dict[str, Any]) -> None:
    sizes = {size for tensor in tensors for size in tensor.shape}
    added = (value for key, value in config.items() if "vocab" in key and type(value) is int)
    sizes |= {embedding.shape[0] - value for value in added}  # As with additional_vocab_size.
    for key, size in (*_first(config, ("vocab_size",)), *_first(config, _WIDTHS)):
        stated = key == "vocab_size" or embedding.shape[1] in config.values()
        if size not in sizes or not stated:
            raise InvalidModel(f"its {key} is {size:,}, but {_show(embedding)}")
    if not any(re.search("expert|moe|multiple|multiplier|adjust", key) for key in config):
        for key, size in _first(config, _INNER_WIDTHS):
            if sizes.isdisjoint((size, 2 * size, size // 2)):  # Gates are fused, or split.
                raise InvalidModel(f"its {key} is {size:,}, but no tensor has that size")


def _check_depth(tensors: list[Tensor], config: dict[str, Any]) -> Iterator[str]:
    lengths: dict[str, int] = defaultdict(int)
    for tensor in tensors:
        if match := _NUMBERED.match(tensor.name):
            lengths[match[1]] = max(lengths[match[1]], int(match[2]) + 1)
    stacks = {n for name, n in lengths.items() if name.endswith(("layer", "layers", "h", "block"))}
    # Some architectures run one block many times, or count in stages.
    reused = any(
        re.search("shar.*(layer|block)|group|^depths|block_|cycle|loop", key) for key in config
    )
    for key, depth in _first(config, _DEPTHS):
        if stacks and depth not in lengths.values() and not reused:
            said = f"{key} is {depth:,}, but the weights have {max(stacks):,} layers"
            if depth > sum(lengths.values()):
                raise InvalidModel(f"its {said}")
            if not (config.get("num_nextn_predict_layers") or "decoder_layers" in config):
                yield f"in the configuration, {said}"


def _show(tensor: Tensor) -> str:
    return f"{tensor.name} is {show_shape(tensor.shape)}"
