import gguf
import numpy as np
import pytest

from modelyard.errors import InvalidModel
from modelyard.formats import dtypes
from modelyard.formats.gguf.layout import DTYPES
from tests.support import models
from tests.support.corpus import describe, inspect

QUANTIZED, SPLIT = (models.CASES[f"gguf/{name}"] for name in ("quantized", "split"))


def test_types_agree_with_the_gguf_package():
    for code, dtype in DTYPES.items():
        count, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType(code)]
        # The package still has the size that q8_1 had with float32 scales.
        assert dtypes.byte_size(dtype, count) == (36 if dtype == "q8_1" else size)
    found = {tensor.name: tensor.dtype for tensor in describe(QUANTIZED.files).tensors}
    assert found == QUANTIZED.expected["types"]


def test_a_scale_that_is_nan_spoils_its_block():
    data, model = bytearray(models.content("gguf/quantized")), describe(QUANTIZED.files)
    for tensor in model.tensors:
        for at in dtypes.BLOCKS[tensor.dtype].scales[-1:]:
            data[model.placements[tensor.name].start + at + 1] = 0x7E
    files = {"m.gguf": bytes(data)}
    arrays = models.arrays(model := describe(files), files)
    counts = {tensor.name: tensor.non_finite_count for tensor in model.tensors}
    assert counts == {name: np.count_nonzero(np.isnan(each)) for name, each in arrays.items()}
    assert counts["blk.0.q4_k"] == 256


def test_the_vocabulary_is_part_of_the_model_and_the_name_is_not():
    data = models.content("gguf/plain")
    metadata = describe({"m": data}).details["metadata"]
    assert (metadata["general.name"], metadata["sizes"]) == ("tiny", [1, 2, 3])
    assert metadata["tokenizer.ggml.tokens"]["length"] == 70
    changed = (data, data.replace(b"tiny", b"huge"), data.replace(b"t69", b"x69"))
    first, renamed, other = (inspect({"m": each}).fingerprint for each in changed)
    assert first == renamed != other


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("path", SPLIT.files)
def test_one_part_of_a_split_is_refused(path, renamed):
    with pytest.raises(InvalidModel, match="split into 2" if renamed else "is missing"):
        describe({"m.gguf" if renamed else path: SPLIT.files[path]})


def test_its_licence_fills_the_card_unless_a_readme_has_one(tmp_path):
    writer = gguf.GGUFWriter(path := tmp_path / "m.gguf", "llama")
    writer.add_license("MIT")
    writer.add_tags(["chat"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    files = {"m.gguf": path.read_bytes()}
    assert (describe(files).card.license, describe(files).card.tags) == ("mit", ["chat"])
    assert describe(files | {"README.md": b"---\nlicense: gpl\n---\n"}).card.license == "gpl"
