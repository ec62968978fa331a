import io
import json
import zipfile

import h5py
import numpy as np
import pytest

from modelyard.domain.description import Port
from modelyard.errors import InvalidModel
from tests.support import exports, models
from tests.support.corpus import describe, inspect


def edited(change):
    stream = io.BytesIO(models.content("keras/older_form"))
    with h5py.File(stream, "r+") as file:
        change(file)
    return {"m.h5": stream.getvalue()}


def with_head(**fields):
    def change(file):
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][-1] |= fields
        file.attrs["model_config"] = json.dumps(config)

    return edited(change)


@pytest.mark.parametrize("name", ["functional", "older_form", "keras_2"])
def test_layers_edges_and_signature(name):
    model = describe(models.CASES[f"keras/{name}"].files)
    assert [
        (e.path, e.type, e.parameter_count, [i.layer for i in e.inputs]) for e in model.layers
    ] == [
        (".", "Functional", 29, []),
        ("features", "InputLayer", 0, []),
        ("hidden", "Dense", 15, ["features"]),
        ("normal", "BatchNormalization", 6, ["hidden"]),
        ("total", "Add", 0, ["hidden", "normal"]),
        ("head", "Dense", 8, ["total"]),
    ]
    assert model.inputs == [Port("features", "float32", [None, 4])]
    assert model.outputs == [Port("head", "float32", [None, 2])]


def test_zipping_again_changes_no_fingerprint():
    first, second = (inspect(models.CASES[f"keras/{n}"].files) for n in ("trained", "zipped_again"))
    assert first.fingerprint == second.fingerprint


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"class_name": "Ours"}, "Ours"),
        ({"module": "ours"}, "ours.Dense"),
        ({"module": "keras.utils", "class_name": "get_file"}, "get_file"),
    ],
)
def test_code_is_listed(fields, code):
    assert describe(with_head(**fields)).code == [f"m.h5: {code}"]


def test_another_file_is_listed_as_code_and_not_opened(tmp_path):
    def change(file):
        del file["model_weights/head/head/bias"]
        outside = [(str(tmp_path / "absent"), 0, 8)]
        file.create_dataset("model_weights/head/head/bias", (2,), "f4", external=outside)

    assert describe(edited(change)).code == ["m.h5: a link to another file"]


def test_a_missing_weight_is_refused():
    with pytest.raises(InvalidModel, match="head/bias' is missing"):
        describe(edited(lambda file: file.pop("model_weights/head/head/bias")))


def test_weights_in_chunks_are_counted_and_change_the_fingerprint():
    def chunked(value):
        def change(file):
            del file[path := "model_weights/head/head/bias"]
            file.create_dataset(path, data=np.full(2, value), compression="gzip")

        return inspect(edited(change))

    first, second = chunked(1.0), chunked(2.0)
    assert first.fingerprint != second.fingerprint
    assert first.description.parameter_count == 29
    assert "head/bias" in first.description.warnings[0]


def test_other_hdf5_files_are_not_models():
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file["images"] = np.zeros(3)
    files = {"data.h5": stream.getvalue(), "m.onnx": exports.classifier().SerializeToString()}
    assert inspect(files).roles == {"data.h5": "uninspected", "m.onnx": "model"}


def sharded():
    """As `save_weights` splits a layer, and leaves a shard with only the optimizer's state."""
    layer, files = "layers/batch_normalization/vars", {}
    groups = [[f"{layer}/0"], [f"{layer}/{n}" for n in (1, 2, 3)], ["optimizer/vars/0"]]
    for number, paths in enumerate(groups):
        with h5py.File(stream := io.BytesIO(), "w") as file:
            file.update(dict.fromkeys(paths, np.ones(3)))
        files[f"m_{number:05}.weights.h5"] = stream.getvalue()
    places = {f"/{layer}": [*files][:2], "/optimizer/vars": [*files][2:]}
    return files | {"m.weights.json": json.dumps({"weight_map": places}).encode()}


def test_shards_are_one_model():
    found = inspect(sharded())
    assert (found.description.parameter_count, set(found.roles.values())) == (6, {"model"})


def test_a_missing_shard_is_named():
    with pytest.raises(InvalidModel, match=r"m_00001\.weights\.h5 is missing"):
        describe({path: data for path, data in sharded().items() if "00001" not in path})


def test_the_optimizers_that_keras_2_registers_are_no_code():
    def compiled(name):
        training = json.dumps({"optimizer_config": {"class_name": name, "config": {}}})
        return describe(edited(lambda file: file.attrs.create("training_config", training)))

    assert compiled("Custom>Adam").code == []
    assert compiled("Custom>Dense").code == ["m.h5: Custom>Dense"]


def test_an_unzipped_model_is_read_with_its_configuration():
    with zipfile.ZipFile(io.BytesIO(models.content("keras/lambda"))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert describe(files).code == ["model.weights.h5: Lambda"]
    assert inspect(files).fingerprint == inspect(models.CASES["keras/lambda"].files).fingerprint
    with pytest.raises(InvalidModel, match=r"config\.json"):
        describe(files | {"config.json": files["config.json"][:20]})


def test_a_member_cannot_hide_from_the_count_or_in_a_second_archive():
    sound = models.content("keras/functional")
    with zipfile.ZipFile(stream := io.BytesIO(sound), "a") as archive:
        archive.writestr("hidden.json", "{}")
    uncounted = bytearray(stream.getvalue())
    uncounted[-14] = uncounted[-12] = uncounted[-12] - 1
    for data in (bytes(uncounted), sound + sound):
        with pytest.raises(InvalidModel, match="zip directory"):
            describe({"m.keras": data})
