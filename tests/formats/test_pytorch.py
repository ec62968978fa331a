import io
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from modelyard.errors import InvalidModel
from tests.support import exports, models
from tests.support.corpus import describe, inspect


def files(name):
    return models.CASES[f"pytorch/{name}"].files


def edited(name, member, change):
    source, stream = zipfile.ZipFile(io.BytesIO(models.content(f"pytorch/{name}"))), io.BytesIO()
    with zipfile.ZipFile(stream, "w") as target:
        for each in source.namelist():
            data = source.read(each)
            if (data := change(data) if each.endswith(member) else data) is not None:
                target.writestr(each, data)
    return {"m.pt": stream.getvalue()}


def test_roles_in_a_checkpoint():
    roles = {tensor.name: tensor.role for tensor in describe(files("checkpoint")).tensors}
    assert (roles["model.weight"], roles["rng_state"]) == ("parameter", "buffer")
    assert {role for name, role in roles.items() if name.startswith("optimizer.")} == {"optimizer"}


def test_views_name_the_tensor_that_holds_their_values():
    model = describe(files("views"))
    views = ["column", "one", "rows", "spread", "tied", "turned"]
    assert model.details["shared"] == dict.fromkeys(views, "all")
    assert {tensor.role for tensor in model.tensors} == {"parameter"}


def test_the_form_changes_no_fingerprint():
    forms = ("views", "older_form", "zipped_again")
    assert len({inspect(files(name)).fingerprint for name in forms}) == 1


def test_a_whole_module_has_its_layers():
    layers = describe(files("module")).layers
    assert [each.type for each in layers] == [
        "Sequential",
        "Linear",
        "BatchNorm1d",
        "ReLU",
        "Linear",
    ]
    assert layers[1].attributes == {"in_features": 4, "out_features": 3}


def test_an_exported_program_has_a_signature():
    model = describe(files("exported"))
    (given,), (result,) = model.inputs, model.outputs
    assert (given.name, given.dtype, given.shape[1], result.shape[1]) == ("x", "float32", 4, 3)
    assert given.shape[0] == result.shape[0]
    assert isinstance(given.shape[0], str)


@pytest.mark.parametrize(
    ("name", "member", "old", "new", "code"),
    [
        ("views", "data.pkl", b"collections\nOrderedDict", b"os\ngetenv", "os.getenv"),
        ("exported", "model.json", b"torch.ops.aten.relu.default", b"torch.load", "torch.load"),
        ("exported", "model.json", b"Symbol('s", b"print('s", "a Python expression for a size"),
        ("exported", "model.json", b"Symbol('s", b"11ToInt(" * 60, "expression for a size"),
        ("exported", "model.json", b'_code": []', b'_code": ["print()"]', "guards an input"),
    ],
)
def test_code_is_listed(name, member, old, new, code):
    (found,) = describe(edited(name, member, lambda data: data.replace(old, new))).code
    assert found.endswith(code)


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("data/0", lambda data: None, "lacks 'model/data/0'"),
        ("data/0", lambda data: data[:-4], "storage 0 has 92 of 96 bytes"),
        ("data.pkl", lambda data: data[:-1], "data.pkl: it is truncated"),
        ("data.pkl", lambda data: data.replace(b"K\x04K\x06", b"K\x05K\x06"), "values end at"),
    ],
)
def test_damage_inside_a_sound_archive(member, change, cause):
    with pytest.raises(InvalidModel, match=cause):
        describe(edited("views", member, change))


def test_a_flipped_bit_in_the_weights_is_refused():
    data = bytearray(models.content("pytorch/views"))
    data[describe(files("views")).placements["all"].start] ^= 1
    with pytest.raises(InvalidModel, match=r"data/0: .*checksum"):
        describe({"m.pt": bytes(data)})


def test_a_missing_shard_is_named():
    first, *rest = files("sharded")
    with pytest.raises(InvalidModel, match=f"{first} is missing"):
        describe({path: files("sharded")[path] for path in rest})


def test_an_optimizer_is_not_the_model():
    weights = {"deep/model.safetensors": safetensors.numpy.save(exports.tensors())}
    assert describe(files("optimizer") | weights).format == "safetensors"


def test_zip64(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    wide = edited("views", "", lambda data: data)
    assert b"PK\x06\x06" in wide["m.pt"]
    expected = models.arrays(describe(files("views")), files("views"))
    np.testing.assert_equal(models.arrays(describe(wide), wide), expected)


def test_an_infinite_best_loss_is_no_broken_weight():
    found = inspect(files("records"))
    assert (found.non_finite_count, found.description.warnings) == (0, [])


@pytest.mark.parametrize("name", [".metadata", "__0_0.distcp"])
def test_a_missing_file_of_a_distributed_checkpoint_is_named(name):
    with pytest.raises(InvalidModel, match=f"{name} is missing"):
        describe({path: data for path, data in files("distributed").items() if path != name})


def test_a_checkpoint_that_lost_its_weights_is_pointed_out():
    assert "own weights are not here" in describe(files("optimizer")).warnings[0]


@pytest.mark.parametrize("name", ["epoch_10.pth", "last.ckpt", "best.h5"])
def test_an_empty_save_does_not_pass_for_the_one_before(name):
    with pytest.raises(InvalidModel, match=f"{name}: this is an empty file"):
        describe(files("state_dict") | {name: b""})
