"""One pass over a model's values: a digest per tensor, and the check for NaN and infinity."""

import json
import math
from collections.abc import Mapping
from concurrent.futures import Future
from functools import cache

import numpy as np
from blake3 import blake3

from modelyard.domain.chunks import Span
from modelyard.domain.description import Description, Placement
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values
from modelyard.formats.base import MAX_TENSORS, File

_WORTH_A_THREAD = 256 << 10
# NumPy's own test is slow for 16-bit floats; these exponent bits mark NaN and infinity.
_EXPONENT_MASKS = {"float16": 0x7C00, "bfloat16": 0x7F80}

_Key = tuple[str, tuple[int, ...], Placement]
_Result = tuple[bytes, int]


def check_expansion(elements: int, file_bytes: int) -> None:
    """Views can repeat values without end; reading them must not cost more than the file."""
    if elements > max(1 << 24, 8 * file_bytes):
        raise InvalidModel(
            f"its tensors claim {elements:,} values, far more than its {file_bytes:,} bytes hold"
        )


class Meter:
    """Measures the models of one version. Values that several of them share are read once."""

    def __init__(self, files: Mapping[str, File]) -> None:
        self.hashed: dict[Span, str] = {}
        """The BLAKE3 digests of the runs of file bytes that were hashed as they are."""
        self._files = files
        self._measured: dict[_Key, tuple[str, int]] = {}
        self._sizes: dict[str, int] = {}
        self._elements = self._tensors = 0

    def measure(self, description: Description) -> None:
        """Fill in each tensor's digest and non-finite count."""
        self._tensors += len(description.tensors)
        if self._tensors > MAX_TENSORS:
            raise InvalidModel(f"with the other models, there are over {MAX_TENSORS:,} tensors")
        keys = [(t.dtype, t.shape, description.placements[t.name]) for t in description.tensors]
        new = [key for key in dict.fromkeys(keys) if key not in self._measured]
        self._elements += sum(math.prod(shape) for _, shape, _ in new)
        self._sizes |= {path: len(self._files[path].data) for path in description.files}
        check_expansion(self._elements, sum(self._sizes.values()))
        for key, outcomes in zip(new, self._start(new), strict=True):
            self._note(key, [o.result() if isinstance(o, Future) else o for o in outcomes])
        for tensor, key in zip(description.tensors, keys, strict=True):
            tensor.digest, tensor.non_finite_count = self._measured[key]

    def _start(self, keys: list[_Key]) -> list[list[_Result | Future[_Result]]]:
        decode = cache(lambda dtype, file, start, end, encoding: values.decode(
            dtype, encoding, self._files[file].data[start:end]
        ))  # fmt: skip
        pending: list[list[_Result | Future[_Result]]] = []
        for dtype, shape, at in keys:
            array = values.view(decode(dtype, *at[:4]), shape, at.offset, at.strides)
            jobs = [(array, index, dtype) for index in range(values.block_count(array))]
            large = array.nbytes >= _WORTH_A_THREAD
            pending.append(
                [values.pool.submit(_measure, *job) if large else _measure(*job) for job in jobs]
            )
        return pending

    def _note(self, key: _Key, results: list[_Result]) -> None:
        dtype, _, at = key
        digest = blake3(b"".join(part for part, _ in results)).hexdigest()
        self._measured[key] = digest, sum(count for _, count in results)
        if at.is_plain and dtype not in dtypes.PACKED_BITS:
            for index, (part, _) in enumerate(results):
                start = at.start + index * values.BLOCK_SIZE
                self.hashed[Span(at.file, start, min(start + values.BLOCK_SIZE, at.end))] = (
                    part.hex()
                )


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
