"""Counts the weights that a quantizer packed several to an element.

The scales and zero points that it adds are no parameters, so the count is that of the model before.
"""

import math
from typing import Any

from modelyard.domain.description import ROOT, Description, Tensor
from modelyard.errors import sample
from modelyard.formats.folders.folder import Folder, beside, mapping

_ELEMENT_BITS = {"int32": 32, "uint32": 32, "int16": 16, "uint8": 8, "int8": 8}
# The end of a packed tensor's name; and the ends of those that come with it, the first always.
_SCHEMES = (
    ("qweight", ("scales", "qzeros", "g_idx")),  # GPTQ and AWQ
    ("weight", ("scales", "biases")),  # MLX
    ("weight", ("weight.absmax", "weight.quant_map", "weight.nested_absmax",
                "weight.nested_quant_map", "weight.quant_state.bitsandbytes__nf4",
                "weight.quant_state.bitsandbytes__fp4")),
    ("weight", ("SCB", "weight_format")),  # bitsandbytes at 8 bits
    ("weight_packed", ("weight_scale", "weight_zero_point", "weight_shape", "weight_g_idx",
                       "weight_global_scale")),  # compressed-tensors
    ("blocks", ("scales",)),  # MXFP4
)  # fmt: skip
_FIXED_BITS = {"weight.absmax": 4, "SCB": 8}


def recount(model: Description, folder: Folder) -> None:
    candidates = [t for t in model.tensors if t.dtype in _ELEMENT_BITS and t.role == "parameter"]
    if model.format not in ("safetensors", "pytorch") or not candidates:
        return
    settings = _settings(model.files[0], folder)
    tensors = {tensor.name: tensor for tensor in model.tensors}
    changes: list[tuple[Tensor, int]] = []
    unknown = []
    for tensor in candidates:
        for ending, companions in _SCHEMES:
            stem = tensor.name.removesuffix(ending)
            if stem == tensor.name or stem + companions[0] not in tensors:
                continue
            own = {name: tensors[stem + name] for name in companions if stem + name in tensors}
            if bits := _bits(tensor, own, mapping(settings.get(stem[:-1])) or settings):
                size = math.prod(tensor.shape)
                changes.append((tensor, size * _ELEMENT_BITS[tensor.dtype] // bits - size))
                for each in own.values():
                    if each.role == "parameter":
                        each.role = "buffer"
                        changes.append((each, -math.prod(each.shape)))
            else:
                unknown.append(tensor.name)
            break
    _apply(model, changes)
    if settings and not changes:
        unknown = [t.name for t in candidates if t.dtype != "int8" and t.shape[1:]]
    if unknown:
        model.warnings.append(
            f"the parameter count may be too low: {sample(unknown)} may pack several weights into "
            "an element, and nothing says how many"
        )


def count_tied_once(model: Description, config: dict[str, Any]) -> None:
    """A head that is tied to the embeddings is stored again if it lies in another shard."""
    head = next((each for each in model.tensors if each.name == "lm_head.weight"), None)
    if head and head.digest and config.get("tie_word_embeddings") is not False:
        twins = [each for each in model.tensors if each.digest == head.digest]
        if len({model.placements[each.name] for each in twins}) > 1:
            _apply(model, [(head, -math.prod(head.shape))])


def _settings(main: str, folder: Folder) -> dict[str, Any]:
    config = folder.settings(beside(main, "config.json"))
    for holder in (config, mapping(config.get("text_config"))):
        for key in ("quantization", "quantization_config", "compression_config"):
            if found := mapping(holder.get(key)):
                return found
    others = (beside(main, name) for name in ("quantize_config.json", "quant_config.json"))
    return next(filter(None, map(folder.settings, others)), {})


def _bits(packed: Tensor, own: dict[str, Tensor], settings: dict[str, Any]) -> int | None:
    """Of each weight. The shapes tell where they can, since layers may differ."""
    for name, bits in _FIXED_BITS.items():
        if name in own:
            return bits
    if packed.dtype == "uint8" and packed.name.endswith(("blocks", "weight_packed")):
        return 4
    stated = [settings.get(key) for key in ("bits", "w_bit")]
    groups = mapping(settings.get("config_groups")).values()
    stated += [mapping(mapping(each).get("weights")).get("num_bits") for each in groups]
    zeros, scales = own.get("qzeros"), own.get("scales")
    # A zero point is packed as a weight is, and there is one for each scale.
    if zeros and scales and packed.shape[1:] and (count := math.prod(scales.shape)):
        bits, rest = divmod(32 * math.prod(zeros.shape), count)
        if not rest and zeros.dtype == "int32" and packed.shape[1] in (*zeros.shape, *scales.shape):
            stated.insert(0, bits)
    return next((each for each in stated if type(each) is int and 0 < each <= 8), None)


def _apply(model: Description, changes: list[tuple[Tensor, int]]) -> None:
    layers = {layer.path: layer for layer in model.layers}
    for tensor, change in changes:
        path: str | None = tensor.layer or ROOT
        while path in layers:
            layers[path].parameter_count += change
            path = layers[path].parent
        if model.parameter_count is not None:
            model.parameter_count += change
