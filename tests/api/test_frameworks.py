"""Each framework's files through a server: stored, given back, and taken apart."""

import io
import zipfile
from urllib.parse import quote

import numpy as np
import pytest
import safetensors

from tests.support import models
from tests.support.corpus import describe
from tests.support.registry import M

V = f"{M}/versions/latest"
NAMES = [
    *("pytorch/views", "pytorch/zipped_again", "pytorch/types", "pytorch/exported"),
    *("pickle/joblib_xz", "pickle/skops", "gguf/quantized", "gguf/big_endian"),
    *("keras/zipped_again", "tensorflow/saved_model", "tensorflow/frozen", "tflite/int8"),
]


@pytest.mark.parametrize("name", NAMES)
def test_files_tensors_and_statistics(local, name):
    files = models.CASES[name].files
    expected = models.arrays(describe(files), files)
    assert local.publish(files)["format"] == name.partition("/")[0]
    assert {path: local.get(f"{V}/files/{path}").content for path in files} == files
    for tensor, array in expected.items():
        found = np.load(io.BytesIO(local.get(f"{V}/tensors/{quote(tensor)}").content))
        np.testing.assert_array_equal(found, array.astype(found.dtype))
        if found.size and found.dtype.kind == "f":
            assert local.read(f"{V}/statistics/{quote(tensor)}")["max"] == found.max()
    together = safetensors.deserialize(local.get(f"{V}/tensors.safetensors").content)
    assert {tensor for tensor, _ in together} == set(expected)


def test_a_diff_names_the_quantized_tensor_that_moved(local):
    data = bytearray(models.content("gguf/quantized"))
    local.publish({"m.gguf": bytes(data)})
    data[describe({"m": bytes(data)}).placements["blk.0.q8_0"].start + 5] ^= 1
    local.publish({"m.gguf": bytes(data)})
    text = local.get(f"{M}/diff", params={"from": "1", "to": "2"}).text
    assert "blk.0.q8_0" in text
    assert "blk.0.q4_0" not in text


def test_checkpoints_that_differ_in_the_head_share_the_rest(local):
    source = zipfile.ZipFile(io.BytesIO(models.content("pytorch/views")))
    body = np.random.default_rng(0).bytes(1 << 20)
    for number in range(5):
        pickled = (
            b"\x80\x02}(X\4\0\0\0loss](" + b"G\0\0\0\0\0\0\0\0" * 100 * number + b"e"
            + tensor(b"body", b"0", len(body)) + tensor(b"head", b"1", 100) + b"u."
        )  # fmt: skip
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            archive.writestr("model/data.pkl", pickled)
            archive.writestr("model/data/0", body)
            archive.writestr("model/data/1", bytes([number]) * 100)
            archive.writestr("model/version", source.read("model/version"))
        local.publish({"model.pt": stream.getvalue()})
    assert local.stored_bytes() < 1.05 * len(body)


def tensor(name, key, size):
    """The opcodes of an item of a state dictionary, as torch.save writes them."""
    count = b"J" + size.to_bytes(4, "little")
    storage = b"(X\7\0\0\0storagectorch\nByteStorage\nX\1\0\0\0%bX\3\0\0\0cpu%btQ" % (key, count)
    rebuild = b"ctorch._utils\n_rebuild_tensor_v2\n(%bK\0%b\x85K\1\x85\x89}tR" % (storage, count)
    return b"X\4\0\0\0" + name + rebuild
