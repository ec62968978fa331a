from hypothesis import given
from hypothesis import strategies as st

from modelyard.domain.chunks import CHUNK_SIZE, MIN_OWN_CHUNK, Span, cut

offsets = st.integers(0, 5 * CHUNK_SIZE)


@given(st.lists(st.tuples(offsets, st.lists(st.tuples(offsets, offsets), max_size=8)), max_size=4))
def test_extents_put_each_file_together_again(files):
    sizes = {f"file{index}": size for index, (size, _) in enumerate(files)}
    tensors = [
        Span(path, *sorted(min(end, size) for end in ends))
        for path, (size, found) in zip(sizes, files, strict=True)
        for ends in found
    ]
    pieces = cut(sizes, tensors)

    assert all(0 < sum(span.size for span in chunk) <= CHUNK_SIZE for chunk in pieces.chunks)
    for path, size in sizes.items():
        position = 0
        for index, offset, length in pieces.layouts[path]:
            chunk = pieces.chunks[index]
            before = chunk[: chunk.index(Span(path, position, position + length))]
            assert sum(span.size for span in before) == offset
            position += length
        assert position == size


def test_a_large_tensor_is_cut_from_its_own_start():
    pieces = cut({"m": 2 * CHUNK_SIZE}, [Span("m", 7, CHUNK_SIZE + 107)])
    assert pieces.chunks == [
        [Span("m", 0, 7), Span("m", CHUNK_SIZE + 107, 2 * CHUNK_SIZE)],
        [Span("m", 7, CHUNK_SIZE + 7)],
        [Span("m", CHUNK_SIZE + 7, CHUNK_SIZE + 107)],
    ]


def test_very_many_tensors_do_not_make_very_many_objects():
    step = MIN_OWN_CHUNK + 20
    tensors = [Span("m", start, start + MIN_OWN_CHUNK) for start in range(0, 16_000 * step, step)]
    assert len(cut({"m": 16_000 * step}, tensors).chunks) < 200


def test_small_files_share_a_chunk():
    assert len(cut({f"{index}.json": 100 for index in range(5000)}, []).chunks) == 1
