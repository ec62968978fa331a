import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from modelyard.formats import values
from modelyard.formats.statistics import summarize
from modelyard.formats.wire import encode_varint


@given(
    st.sampled_from(["f2", "f4", "f8", "i1", "i4", "?"]).flatmap(lambda k: arrays(k, 20)),
    st.integers(1, 20),
)
def test_any_values_give_finite_figures(array, k):
    finite = array[np.isfinite(array)].astype(float)
    result = summarize(array, 4, k if k <= finite.size else None)
    assert result.non_finite_count == 20 - finite.size
    if finite.size:
        assert (result.min, result.max) == (finite.min(), finite.max())
        assert np.isfinite([result.mean, result.std, *result.histogram.edges]).all()
        assert sum(result.histogram.counts) == finite.size
    if k <= finite.size:
        assert result.kth_largest_magnitude == np.sort(np.abs(finite))[-k]


def test_a_strided_big_endian_tensor_of_several_blocks():
    plain = np.random.default_rng(0).standard_normal((1500, 1500)) + 5
    plain[::3, ::5] = 0
    result = summarize(plain.astype(">f8").T, 10, 1000)
    counts, edges = np.histogram(plain, 10)
    assert (result.mean, result.std) == pytest.approx((plain.mean(), plain.std()), rel=1e-12)
    assert result.zero_share == pytest.approx(1 / 15)
    assert (result.histogram.counts, result.histogram.edges) == (counts.tolist(), edges.tolist())
    assert result.kth_largest_magnitude == np.sort(np.abs(plain), axis=None)[-1000]


def test_varints_across_many_windows():
    numbers = np.random.default_rng(1).integers(-(2**63), 2**63, 60_000) >> np.arange(60_000) % 64
    data = b"".join(map(encode_varint, numbers.tolist()))
    assert (values.decode("int64", "varint", memoryview(data)) == numbers).all()
