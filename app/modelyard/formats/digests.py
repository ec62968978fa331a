"""One pass over a model's values: a digest per tensor, and the check for NaN and infinity."""

import json
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from functools import lru_cache
from typing import Any

import numpy as np
from blake3 import blake3

from modelyard.domain.chunks import MIN_OWN_CHUNK, Span
from modelyard.domain.description import Description, Placement
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values
from modelyard.formats.base import MAX_TENSORS, File
from modelyard.formats.hollow import HollowFile
from modelyard.formats.sorting import in_order

_WORTH_A_THREAD = 256 << 10
_AHEAD = 8  # Tensors that the threads may have in hand.
_SLICE = 10_000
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
        self._elements = self._tensors = self._unpacked = 0

    def measure(self, description: Description) -> None:
        """Fill in each tensor's digest and non-finite count."""
        self._tensors += len(description.tensors)
        if self._tensors > MAX_TENSORS:
            raise InvalidModel(f"with the other models, there are over {MAX_TENSORS:,} tensors")
        keys = [(t.dtype, t.shape, description.placements[t.name]) for t in description.tensors]
        new = [key for key in dict.fromkeys(keys) if key not in self._measured]
        self._elements += sum(math.prod(shape) for _, shape, _ in new)
        self._sizes |= {path: len(self._files[path].data) for path in description.files}
        # In stored order, so that what has to be decoded is decoded once, and then let go.
        new = list(in_order(new, lambda key: (key[2][:4], key[2].compressed or (), key[0])))
        unpacked = {at[:3]: at.compressed[2] for _, _, at in new if at.compressed}
        self._unpacked += sum(unpacked.values())
        check_expansion(self._elements, sum(self._sizes.values()) + self._unpacked)
        new = [key for key in new if not self._note_hole(key, description)]
        pending: deque[tuple[_Key, list[Future[_Result]]]] = deque()
        for key, array in zip(new, self._arrays(new), strict=True):
            job = _measure_blocks if key[2].encoding == "blocks" else _measure
            jobs = [(array, index, key[0]) for index in range(values.block_count(array))]
            if array.nbytes < _WORTH_A_THREAD:
                self._note(key, [job(*each) for each in jobs])
            else:
                pending.append((key, [values.pool.submit(job, *each) for each in jobs]))
            while len(pending) > (0 if key is new[-1] else _AHEAD):
                done, futures = pending.popleft()
                self._note(done, [future.result() for future in futures])
        for tensor, key in zip(description.tensors, keys, strict=True):
            tensor.digest, tensor.non_finite_count = self._measured[key]

    def _note_hole(self, key: _Key, description: Description) -> bool:
        """True for a tensor that was measured as it passed."""
        dtype, _, at = key
        file = self._files[at.file]
        if not isinstance(file, HollowFile) or not (
            hole := file.find(description.format, dtype, at)
        ):
            return False
        digest = blake3(bytes.fromhex("".join(hole.digests))).hexdigest()
        self._measured[key] = digest, hole.non_finite_count
        self.hashed |= hole.blocks()
        return True

    def _arrays(self, keys: list[_Key]) -> Iterator[values.Array]:
        """Quantized blocks are left as their bytes."""

        @lru_cache(1)
        def unpack(codec: str, file: str, start: int, end: int) -> memoryview:
            return values.unpack(codec, self._files[file].data[start:end])

        @lru_cache(1)
        def decode(dtype: str, at: Placement) -> values.Array:
            data = self._files[at.file].data[at.start : at.end]
            if at.compressed:
                codec, start, end = at.compressed
                data = unpack(codec, *at[:3])[start:end]
            return values.decode(dtype, at.encoding, data)

        for dtype, shape, at in keys:
            if at.encoding == "blocks":
                yield decode("uint8", at._replace(encoding="little"))
            else:
                flat = decode(dtype, Placement(*at[:4], compressed=at.compressed))
                yield values.view(flat, shape, at.offset, at.strides)

    def _note(self, key: _Key, results: list[_Result]) -> None:
        dtype, _, at = key
        digest = blake3(b"".join(part for part, _ in results)).hexdigest()
        self._measured[key] = digest, sum(count for _, count in results)
        as_stored = at.encoding == "blocks" or (at.is_plain and dtype not in dtypes.PACKED_BITS)
        if as_stored and at.end - at.start >= MIN_OWN_CHUNK:
            for index, (part, _) in enumerate(results):
                start = at.start + index * values.BLOCK_SIZE
                self.hashed[Span(at.file, start, min(start + values.BLOCK_SIZE, at.end))] = (
                    part.hex()
                )


def _measure_blocks(array: values.Array, index: int, dtype: str) -> _Result:
    size = dtypes.BLOCKS[dtype].size
    first, last = (-(-each * values.BLOCK_SIZE // size) * size for each in (index, index + 1))
    digest = blake3(values.raw(values.block(array, index))).digest()
    return digest, _count_in_blocks(array[first:last], dtype)


def _measure(array: values.Array, index: int, dtype: str) -> _Result:
    run = values.block(array, index)
    return blake3(values.raw(run)).digest(), _count(run, dtype)


def count_non_finite(dtype: str, pieces: Iterable[memoryview]) -> int:
    """Of a tensor whose little-endian bytes pass by, cut only where BLOCK_SIZE cuts them."""
    if dtype not in dtypes.BLOCKS:
        return sum(_count(values.decode(dtype, "little", piece), dtype) for piece in pieces)
    count, size, begun = 0, dtypes.BLOCKS[dtype].size, b""
    for piece in pieces:  # A quantized block can lie across two of them.
        start = -len(begun) % size
        end = len(piece) - (len(piece) - start) % size
        for whole in (begun + bytes(piece[:start]), piece[start:end]):
            count += _count_in_blocks(np.frombuffer(whole, np.uint8), dtype)
        begun = bytes(piece[end:])
    return count


def _count_in_blocks(data: values.Array, dtype: str) -> int:
    """A quantized block has no finite values if its scale has none."""
    block = dtypes.BLOCKS[dtype]
    rows, broken = data.reshape(-1, block.size), np.False_
    for at in block.scales:
        broken = broken | (rows[:, at + 1] & 0x7C == 0x7C)
    return int(np.count_nonzero(broken)) * block.values


def _count(run: values.Array, dtype: str) -> int:
    if mask := _EXPONENT_MASKS.get(dtype):
        return int(np.count_nonzero(run.view(np.uint16) & mask == mask))
    if dtypes.is_float(dtype):
        return run.size - int(np.count_nonzero(np.isfinite(run)))
    return 0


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
        layers = list(in_order(layers, lambda layer: layer[0]))
    facts = ((each.key, each.dtype, each.shape, each.digest) for each in description.tensors)
    tensors = list(in_order(facts, tuple))
    hasher = blake3(f"[{json.dumps(description.format)}".encode())
    lists: list[list[Any]] = [layers, tensors]
    for items in lists:  # The text of one JSON array, a slice at a time.
        hasher.update(b", [")
        for start in range(0, len(items), _SLICE):
            text = json.dumps(items[start : start + _SLICE], sort_keys=True)[1:-1]
            hasher.update(f"{', ' if start else ''}{text}".encode())
        hasher.update(b"]")
    return hasher.update(b"]").hexdigest()
