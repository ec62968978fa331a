import gzip
import io
import struct
import tarfile
import zlib

import pytest

from modelyard import formats
from modelyard.errors import InvalidModel
from modelyard.formats import values
from tests.support import exports
from tests.support.corpus import BROKEN_CAUSES, broken, case, describe, model_bytes

MLP = model_bytes("mlp")
DEFINITION, WEIGHTS = case("mlp_two_file").files.values()
(LFS_POINTER,) = broken("lfs_pointer").values()


def hadoop_checksums(data):
    sums = (zlib.crc32(data[start : start + 512]) for start in range(0, len(data), 512))
    return b"crc\0" + struct.pack(">i", 512) + b"".join(struct.pack(">I", each) for each in sums)


def tar_of(data):
    stream, member = io.BytesIO(), tarfile.TarInfo("model.bigdl")
    member.size = len(data)
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


@pytest.mark.parametrize(("name", "cause"), BROKEN_CAUSES.items())
def test_the_cause_does_not_depend_on_the_file_name(name, cause):
    with pytest.raises(InvalidModel, match=cause):
        describe({f"file{index}": data for index, data in enumerate(broken(name).values())})


def test_a_model_is_known_by_its_content():
    model = describe(
        {"a.txt": WEIGHTS, "README": b"\ncom.intel.analytics.bigdl.nn", "z.bin": DEFINITION}
    )
    assert model.files == ["z.bin", "a.txt"]


@pytest.mark.parametrize("name", ["other.bigdl", "OTHER.ONNX", "sub/other.safetensors"])
def test_a_file_named_as_a_model_must_be_one(name):
    with pytest.raises(InvalidModel, match=name):
        describe({"good.bigdl": MLP, name: b"notes"})


@pytest.mark.parametrize("name", ["truncated", "crlf", "utf8_recoded", "weights_as_model"])
def test_a_damaged_model_is_no_side_file(name):
    with pytest.raises(InvalidModel, match=r"^backup: "):
        describe({"good.bigdl": MLP, "backup": broken(name)[f"{name}.model"]})


def test_stray_files_change_nothing():
    model = describe(
        {
            "model.bigdl": DEFINITION,
            "model.bin": WEIGHTS,
            ".model.bigdl.crc": hadoop_checksums(DEFINITION),
            ".model.bin.crc": hadoop_checksums(WEIGHTS),
            "._model.bigdl": b"\0\5\x16\7\0\2\0\0Mac OS X",
            "_SUCCESS": b"",
        }
    )
    assert (model.files, model.warnings) == (["model.bigdl", "model.bin"], [])


def test_a_stale_hadoop_checksum_is_pointed_out():
    stale = hadoop_checksums(MLP[:-1] + b"x")
    (warning,) = describe({"m.bigdl": MLP, ".m.bigdl.crc": stale}).warnings
    assert ".m.bigdl.crc does not match" in warning


def test_missing_weights_are_traced_to_a_pointer():
    with pytest.raises(InvalidModel, match=r"model\.bin: this is a Git LFS pointer"):
        describe({"model.bigdl": DEFINITION, "model.bin": LFS_POINTER})


def test_each_definition_finds_its_own_weights():
    other = case("graph_two_file").files
    model = describe({"m": DEFINITION, "w": WEIGHTS, **{f"old/{k}": v for k, v in other.items()}})
    assert (model.files, model.parameter_count) == (["m", "w"], 67)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(MLP), "gzip"),
        (tar_of(MLP), "tar archive"),
    ],
    ids=["gzip", "tar"],
)
def test_other_kinds_of_file_are_named(data, cause):
    with pytest.raises(InvalidModel, match=cause):
        describe({"upload": data})


def test_non_finite_weights_are_accepted_with_a_warning():
    model = describe("nan_weights")
    counts = {tensor.name: tensor.non_finite_count for tensor in model.tensors}
    assert counts == {
        "healthy.weight": 0,
        "healthy.bias": 0,
        "diverged.weight": 1,
        "diverged.bias": 2,
    }
    assert model.warnings == ["NaN or infinite values in diverged.weight, diverged.bias"]


def test_weights_that_many_models_share_are_read_once(monkeypatch):
    contents, blocks, block = exports.sharded(exports.tensors()), [], values.block
    index = contents["model.safetensors.index.json"]
    contents |= {f"{number}.safetensors.index.json": index for number in range(20)}
    monkeypatch.setattr(values, "block", lambda *args: blocks.append(1) or block(*args))
    formats.inspect([formats.File(path, memoryview(data)) for path, data in contents.items()])
    assert len(blocks) == len(exports.tensors())


@pytest.mark.parametrize("name", ["m.bigdl", "m.onnx", "m.safetensors"])
def test_a_zeroed_start_is_named(name):
    with pytest.raises(InvalidModel, match=f"{name}: it has zeros in place of a header"):
        describe({name: bytes(512) + MLP[512:]})
