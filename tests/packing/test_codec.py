import itertools
import re
import struct

import ml_dtypes
import numpy as np
import pytest
import zstandard
from blake3 import blake3
from hypothesis import given, settings
from hypothesis import strategies as st

from modelyard.formats import dtypes
from modelyard.packing import choice, codec, header
from modelyard.packing.blocks import Block
from modelyard.packing.codec import Base
from modelyard.packing.header import Flag, Header
from tests.support.programs import ROOT

DIGEST = "ab" * 32
FLAGS = [Flag(bits) for bits in range(8)]


def round_trip(data, width, flags, base=None):
    packed = codec.pack(DIGEST, data, width, flags, None if base is None else Base("base", base))
    return bytes(codec.unpack(*header.split(packed, DIGEST), base))


def weights(seed, dtype, count=200_000):
    return np.random.default_rng(seed).normal(0, 0.05, count).astype(dtype)


@settings(max_examples=300)
@given(st.data(), st.binary(max_size=200), st.sampled_from([1, 2, 4, 8]), st.sampled_from(FLAGS))
def test_any_bytes_come_back(drawn, data, width, flags):
    base = drawn.draw(st.none() | st.binary(min_size=len(data), max_size=len(data)))
    assert round_trip(data, width, flags, base) == data


@pytest.mark.parametrize("flags", FLAGS)
def test_every_pattern_of_16_bits_comes_back_against_any_other(flags):
    patterns = np.tile(np.arange(1 << 16, dtype="<u2"), 9)  # More than two blocks.
    for base in (None, np.random.default_rng(0).permutation(patterns).tobytes()):
        assert round_trip(patterns.tobytes(), 2, flags, base) == patterns.tobytes()


@pytest.mark.parametrize("width", [4, 8])
@pytest.mark.parametrize("flags", FLAGS)
def test_nan_payloads_signed_zeros_and_subnormals_come_back(width, flags):
    top, infinity = 1 << 8 * width - 1, int(np.array(np.inf, f"f{width}").view(f"u{width}"))
    special = [0, 1, infinity - 1, infinity, infinity + 1, infinity + 0xBEEF, top - 1]
    values = np.array([sign | each for sign in (0, top) for each in special], f"u{width}")
    data, base = (each.tobytes() for each in np.meshgrid(values, values))
    assert round_trip(data, width, flags, base) == round_trip(data, width, flags) == data


@pytest.mark.parametrize("dtype", sorted(dtypes.NAMES))
def test_a_chunk_of_any_dtype_comes_back(dtype):
    base = np.random.default_rng(1).integers(0, 256, 70_001, np.uint8).tobytes()
    data = base[:500] + b"changed" + base[507:]
    block = Block("t", dtype, (1,), 0, len(data))
    packed = choice.pack(DIGEST, data, block, [Base("base", base)], thorough=True)
    assert len(packed) < len(data) / 10
    assert codec.unpack(*header.split(packed, DIGEST), base) == data


def test_a_base_is_taken_only_where_it_pays():
    base = weights(0, np.float32)
    tuned = (base + weights(1, np.float32) / 100).astype(ml_dtypes.bfloat16).tobytes()
    bases = [
        Base(name, each.astype(ml_dtypes.bfloat16).tobytes())
        for name, each in (("stranger", weights(2, np.float32)), ("parent", base))
    ]
    block = Block("t", "bfloat16", (200_000,), 0, len(tuned))
    chosen = [
        header.split(choice.pack(DIGEST, tuned, block, b), DIGEST)[0] for b in (bases, bases[:1])
    ]
    assert [each.base for each in chosen] == ["parent", None]


def test_floats_are_recognised_in_a_file_that_was_not_read_and_noise_is_left_alone():
    found = choice.pack(DIGEST, weights(0, np.float32).tobytes(), None)
    assert header.split(found, DIGEST)[0].width == 4
    assert choice.pack(DIGEST, np.random.default_rng(0).bytes(100_000), None) is None


def test_no_flipped_bit_or_cut_passes_for_a_packed_chunk():
    packed = codec.pack(DIGEST, weights(0, np.float16, 100).tobytes(), 2, Flag.FLOAT)
    for at in range(len(packed)):
        assert header.split(packed[:at], DIGEST) is None
        assert (
            header.split(packed[:at] + bytes([packed[at] ^ 1]) + packed[at + 1 :], DIGEST) is None
        )
    assert (
        header.split(packed, blake3(packed).hexdigest()) is None
    )  # Pushed as a file, it is plain.


@pytest.mark.parametrize("states_size", [False, True])
def test_a_plane_cannot_unpack_to_more_than_the_header_says(states_size):
    bomb = zstandard.ZstdCompressor(write_content_size=states_size).compress(bytes(64 << 20))
    payload = memoryview(struct.pack("<I", len(bomb)) + bomb)
    with pytest.raises(ValueError, match="wrong length"):
        codec.unpack(Header(DIGEST, 100_000, 1, Flag(0), None), payload)


@given(st.binary(max_size=60), st.integers(0, 40), st.integers(0, 9), st.integers(0, 9))
def test_a_malformed_payload_is_a_value_error(payload, size, width, flags):
    try:
        plain = codec.unpack(Header(DIGEST, size, width, Flag(flags), None), memoryview(payload))
    except ValueError:
        return
    assert len(plain) == size


@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_the_manuals_own_reader_agrees(tmp_path, width):
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/storage.md").read_text(), re.DOTALL)
    manual = {"__name__": "manual"}
    exec(script[1], manual)
    base, data = (weights(seed, np.float32, 150_000).tobytes() + b"odd" for seed in range(2))
    (tmp_path / "ab").mkdir()
    (tmp_path / "ab/ab-base").write_bytes(base)
    for flags, named in itertools.product(FLAGS, (None, Base("ab-base", base))):
        (tmp_path / "ab" / DIGEST).write_bytes(codec.pack(DIGEST, data, width, flags, named))
        assert manual["read_chunk"](tmp_path, DIGEST) == data
