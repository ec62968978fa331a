"""One pass over a model's values: a digest per tensor, and the check for NaN and infinity."""

import json
import math
from collections.abc import Mapping
from concurrent.futures import Future
from functools import cache

import numpy as np
from blake3 import blake3

from modelyard.domain.chunks import Span
from modelyard.domain.description import Description
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values
from modelyard.formats.base import File

_WORTH_A_THREAD = 256 << 10
# NumPy's own test is slow for 16-bit floats; these exponent bits mark NaN and infinity.
_EXPONENT_MASKS = {"float16": 0x7C00, "bfloat16": 0x7F80}

_Result = tuple[bytes, int]


def check_expansion(elements: int, file_bytes: int) -> None:
    """Views can repeat values without end; reading them must not cost more than the file."""
    if elements > max(1 << 24, 8 * file_bytes):
        raise InvalidModel(
            f"its tensors claim {elements:,} values, far more than its {file_bytes:,} bytes hold"
        )


def measure(description: Description, files: Mapping[str, File]) -> dict[Span, str]:
    """Fill in each tensor's digest and non-finite count.

    Returns the BLAKE3 digests of the runs of file bytes that were hashed as they are.
    """
    keys = [(t.dtype, t.shape, description.placements[t.name]) for t in description.tensors]
    distinct = dict.fromkeys(keys)
    check_expansion(
        sum(math.prod(shape) for _, shape, _ in distinct),
        sum(len(files[path].data) for path in description.files),
    )
    decode = cache(lambda dtype, file, start, end, encoding: values.decode(
        dtype, encoding, files[file].data[start:end]
    ))  # fmt: skip
    pending: list[list[_Result | Future[_Result]]] = []
    for dtype, shape, at in distinct:
        array = values.view(decode(dtype, *at[:4]), shape, at.offset, at.strides)
        jobs = [(array, index, dtype) for index in range(values.block_count(array))]
        large = array.nbytes >= _WORTH_A_THREAD
        pending.append(
            [values.pool.submit(_measure, *job) if large else _measure(*job) for job in jobs]
        )

    hashed: dict[Span, str] = {}
    measured = {}
    for key, outcomes in zip(distinct, pending, strict=True):
        results = [each.result() if isinstance(each, Future) else each for each in outcomes]
        digest = blake3(b"".join(part for part, _ in results)).hexdigest()
        measured[key] = digest, sum(count for _, count in results)
        at = key[2]
        if at.is_plain and key[0] not in dtypes.PACKED_BITS:
            for index, (part, _) in enumerate(results):
                start = at.start + index * values.BLOCK_SIZE
                hashed[Span(at.file, start, min(start + values.BLOCK_SIZE, at.end))] = part.hex()
    for tensor, key in zip(description.tensors, keys, strict=True):
        tensor.digest, tensor.non_finite_count = measured[key]
    return hashed


def _measure(array: values.Array, index: int, dtype: str) -> _Result:
    run, non_finite = values.block(array, index), 0
    if mask := _EXPONENT_MASKS.get(dtype):
        non_finite = int(np.count_nonzero(run.view(np.uint16) & mask == mask))
    elif dtypes.is_float(dtype):
        non_finite = run.size - int(np.count_nonzero(np.isfinite(run)))
    return blake3(values.raw(run)).digest(), non_finite


def fingerprint(description: Description) -> str:
    """A digest of structure and values. Paths stand for names, since they are stable."""
    layers = [
        (
            each.path,
            each.type,
            each.parent,
            each.attributes,
            [(e.layer, e.output) for e in each.inputs],
        )
        for each in description.layers
    ]
    if not description.ordered:
        layers.sort(key=lambda layer: layer[0])
    tensors = sorted(
        (each.key, each.dtype, each.shape, each.digest) for each in description.tensors
    )
    text = json.dumps([description.format, layers, tensors], sort_keys=True)
    return blake3(text.encode()).hexdigest()
