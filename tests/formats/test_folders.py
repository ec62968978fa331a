import gzip
import io
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from modelyard import formats
from modelyard.domain.description import Card
from modelyard.domain.diff import Snapshot, compare
from modelyard.domain.options import PushOptions
from modelyard.errors import InvalidModel
from tests.support import exports
from tests.support.corpus import describe, inspect

FIXTURES = Path(__file__).parents[1] / "fixtures/folders"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
WEIGHTS = safetensors.numpy.save(exports.tensors())
ONNX = exports.classifier().SerializeToString()


def saved(case):
    return {path.name: path.read_bytes() for path in (FIXTURES / case).iterdir()}


def edited(case, name, **changes):
    files = saved(case)
    return files | {name: json.dumps(json.loads(files[name]) | changes).encode()}


def weights(rows):
    return safetensors.numpy.save({"conv.weight": np.ones((rows, 2), "f")})


def opened(files):
    return [formats.File(path, memoryview(data)) for path, data in files.items()]


def diff(*folders):
    examined = (formats.examine(opened(files), PushOptions()) for files in folders)
    return compare(
        *(Snapshot("m", v, i.description.layers, i.description.tensors) for v, i in examined)
    )


def array_file(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def archive(prefix=b""):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as zipped:
        zipped.writestr("a", "b")
    return prefix + stream.getvalue()


PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)
STRAYS = {
    "LICENSE": ("Überall frei.\n".encode("latin-1"), "side"),
    "notes.txt": ("notes".encode("utf-16"), "side"),
    "vocab.bpe": (b"cat\ndog\nRed\n.", "side"),
    "train.py": (b"import os\n", "side"),
    "loss.png": (PNG, "side"),
    "mean.npy": (array_file(np.ones((2, 3))), "side"),
    ".DS_Store": (b"\0\0\0\1Bud1" + bytes(30), "side"),
    "._model.safetensors": (b"\0\5\x16\7\0\2\0\0", "side"),
    "empty": (b"", "side"),
    "model.safetensors.part": (WEIGHTS[:-9], "uninspected"),
    "svm.model": (b"svm_type c_svc\nkernel_type linear\n", "uninspected"),
    "net.weights": (struct.pack("<iiiq", 0, 2, 5, 1000) + bytes(range(99)), "uninspected"),
    "tree.xml": (b'<?xml version="1.0"?>\n<PMML version="4.4"/>', "uninspected"),
    "objects.npy": (array_file(np.array([{}])), "uninspected"),
    "data.gz": (gzip.compress(b"anything"), "uninspected"),
    "bundle": (archive(), "uninspected"),
    "picture.png": (archive(PNG), "uninspected"),
    "plugin.so": (b"\x7fELF" + bytes(60), "uninspected"),
}


@pytest.mark.parametrize("name", STRAYS)
def test_a_stray_file_neither_sinks_a_folder_nor_passes_unseen(name):
    data, role = STRAYS[name]
    found = inspect({"model.safetensors": WEIGHTS, name: data})
    assert found.roles == {"model.safetensors": "model", name: role}
    assert found.fingerprint == inspect({"m": WEIGHTS}).fingerprint


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_a_pickle_is_never_a_side_file(protocol, wrap):
    data = wrap(pickle.dumps(Path("a"), protocol))
    assert inspect({"model.onnx": ONNX, "notes.txt": data}).roles["notes.txt"] != "side"


@pytest.mark.parametrize(
    "before",
    [
        b"",
        b"Vhello\n0",
        b"N0" * 20_000,
        b"I0x1\n",
        b"N(e",
        b"GIF89a123",
        b"Np%b1\n" % (b" " * 2000),
    ],
    ids=lambda before: repr(before[:9]),
)
@pytest.mark.parametrize("call", [b"cos\ngetcwd\n(tR.", b"(ios\ngetcwd\n.", b"(cos\ngetcwd\no."])
def test_a_pickle_that_looks_like_another_file_is_no_side_file(before, call):
    assert pickle.loads(before + call) == str(Path.cwd())
    assert inspect({"m": WEIGHTS, "x.csv": before + call}).roles["x.csv"] != "side"


@pytest.mark.parametrize("name", ["svm.model", "net.weights"])
def test_another_tools_model_alone_can_be_stored_unread(name):
    with pytest.raises(InvalidModel, match="format=opaque"):
        describe({name: STRAYS[name][0]})


def test_an_index_of_an_absent_copy_is_a_warning():
    index = "model.safetensors.index.json"
    model = describe(
        {"model.safetensors": WEIGHTS, index: exports.sharded(exports.tensors())[index]}
    )
    assert model.warnings == [f"{index} is an index of shards that are not here"]


@pytest.mark.parametrize("tensors", [{}, {"a.weight": np.ones(0, "f")}])
def test_a_model_without_weights_is_pointed_out(tensors):
    assert "no weights" in describe({"m": safetensors.numpy.save(tensors)}).warnings[0]


def test_a_transformers_folder_has_its_task_and_labels_as_signature():
    model, expected = describe(saved("classifier")), EXPECTED["classifier"]
    assert (model.parameter_count, model.details["labels"]) == (
        expected["parameters"],
        expected["labels"],
    )
    assert (model.card, model.warnings, model.code) == (Card(task="text-classification"), [], [])
    alone = {"m": saved("classifier")["model.safetensors"]}
    assert inspect(saved("classifier")).fingerprint == inspect(alone).fingerprint
    assert diff(saved("classifier"), saved("classifier")).compatible is True


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"id2label": {0: "glad", 1: "calm", 2: "sad"}}, "number 0 was 'sad', and is 'glad'"),
        ({"architectures": ["BertForTokenClassification"]}, "task changed"),
    ],
)
def test_another_task_or_other_labels_break_callers(changes, reason):
    found = diff(saved("classifier"), edited("classifier", "config.json", **changes))
    assert (found.compatible, found.same_model) == (False, False)
    assert reason in found.reasons[0]


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json"])
def test_a_file_that_the_loader_parses_must_be_whole(name):
    files = saved("classifier")
    for size in range(0, len(files[name].rstrip()), 23):
        with pytest.raises(InvalidModel, match=f"^{name}: "):
            describe(files | {name: files[name][:size]})


def test_another_projects_configuration_is_left_alone():
    assert describe({"model.safetensors": WEIGHTS, "config.json": b"{ // mine\n}"}).warnings == []


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"vocab_size": 9}, "vocab_size is 9, but .*word_embeddings.weight is 7x4"),
        ({"hidden_size": 8}, "hidden_size is 8"),
        ({"intermediate_size": 32}, "intermediate_size is 32"),
        ({"num_hidden_layers": 3}, "is 3, but the weights have 2 layers"),
        ({"id2label": {0: "a", 1: "b"}}, "2 labels, but classifier.weight is 3x4"),
    ],
)
def test_a_configuration_must_fit_the_weights(changes, cause):
    with pytest.raises(InvalidModel, match=f"config.json contradicts model.safetensors: .*{cause}"):
        describe(edited("classifier", "config.json", **changes))


def test_a_stored_version_is_found_as_it_was():
    files = saved("classifier") | {"tokenizer.json": b"{", "old.onnx": ONNX[:-9]}
    for stored in ([], ["model.safetensors"]):
        found = formats.inspect(opened(files), stored=stored)
        assert (found.chosen, found.roles["old.onnx"]) == (["model.safetensors"], "uninspected")
        assert "tokenizer.json: it is not valid JSON" in " ".join(found.description.warnings)
    with pytest.raises(InvalidModel, match="truncated"):
        formats.inspect(opened(files), stored=["old.onnx"])


def test_code_that_loading_would_run_is_listed():
    files = edited("classifier", "config.json", auto_map={"AutoModel": "modeling.Mine"})
    assert describe(files | {"handler.py": b"", "train.py": b""}).code == [
        "config.json: modeling.Mine",
        "handler.py: a script that model servers run",
    ]


def test_a_card_is_read_as_people_save_it():
    text = (
        "\ufeff---\r\nlicense: [MIT, cc-by-4.0]\r\ntags: one\r\nbase_model:\r\n- a/b\r\n---\r\nHi"
    )
    model = describe({"model.onnx": ONNX, "ReadMe.md": text.encode()})
    assert (model.card, model.text) == (
        Card("mit, cc-by-4.0", None, ["one"], ["a/b"], "ReadMe.md"),
        "Hi",
    )
    broken = describe({"model.onnx": ONNX, "README.md": b"---\nlicense: [\n---\n"})
    assert broken.card.license is None
    assert "not valid YAML" in broken.warnings[0]


@pytest.mark.parametrize(("revision", "pinned"), [(None, False), ("prod", False), ("3", True)])
def test_an_adapter_names_its_base(revision, pinned):
    model = describe(edited("adapter", "adapter_config.json", revision=revision))
    assert (model.card.adapter, model.card.base_models) == (True, ["team/base"])
    assert (model.card.base_revision, model.card.task) == (revision, "text-classification")
    assert model.parameter_count == EXPECTED["adapter"]["parameters"]
    assert ["does not pin" in each for each in model.warnings] == [True] * (not pinned)


def test_an_adapters_rank_must_fit():
    with pytest.raises(InvalidModel, match="its r is 8"):
        describe(edited("adapter", "adapter_config.json", r=8))


def test_mlmodel_gives_the_signature_and_the_flavors():
    found = inspect(saved("mlflow"))
    model = found.description
    assert [[port.name, port.dtype] for port in model.inputs] == EXPECTED["mlflow"]["inputs"]
    assert (model.format, model.details["flavors"]) == ("xgboost", ["python_function", "xgboost"])
    assert (model.warnings, model.code, found.roles["MLmodel"]) == ([], [], "side")


@pytest.mark.parametrize(
    ("case", "name"),
    [("mlflow", "conda.yaml"), ("mlflow", "model.ubj"), ("mlflow_script", "echo.py")],
)
def test_the_files_that_mlmodel_names_must_be_there(case, name):
    files = saved(case)
    del files[name]
    with pytest.raises(InvalidModel, match=f"MLmodel: it names {name}, which is missing"):
        describe(files)


def test_an_mlflow_model_may_be_only_a_script():
    files = saved("mlflow_script")
    model = describe(files)
    assert (model.format, model.code) == ("mlflow", ["MLmodel: the script echo.py"])
    assert diff(files, files | {"echo.py": b"pass"}).same_model is False


def pipeline(rows):
    return {
        "model_index.json": b'{"unet": ["diffusers", "UNet"], "vae": ["diffusers", "Vae"]}',
        "all-in-one.safetensors": weights(50),
        "vae/diffusion_pytorch_model.safetensors": weights(1),
        "vae/diffusion_pytorch_model.fp16.safetensors": weights(1),
        "unet/diffusion_pytorch_model.safetensors": weights(rows),
        "unet/diffusion_pytorch_model.fp16.safetensors": weights(2),
    }


def test_the_parts_of_a_pipeline_are_one_model():
    found = inspect(pipeline(3))
    layers = [(each.path, each.parent, each.parameter_count) for each in found.description.layers]
    assert layers == [
        (".", None, 8),
        ("unet", ".", 6),
        ("unet/conv", "unet", 6),
        ("vae", ".", 2),
        ("vae/conv", "vae", 2),
    ]
    assert (
        formats.inspect(opened(pipeline(3)), stored=found.chosen).fingerprint == found.fingerprint
    )
    assert not any("fp16" in path for path in found.chosen)
    changed = diff(pipeline(3), pipeline(4))
    assert (changed.same_model, [each.name for each in changed.tensors]) == (
        False,
        ["unet/conv.weight"],
    )
    assert describe(pipeline(3), primary=found.primary).parameter_count == 6


def test_a_new_version_in_a_triton_repository_is_compared_with_the_one_before():
    retrained = exports.classifier(seed=1).SerializeToString()
    old = {"a/1/model.onnx": ONNX, "b/1/model.onnx": ONNX}
    found = diff(old, {"a/1/model.onnx": ONNX, "b/2/model.onnx": retrained})
    assert (found.compatible, found.layers, found.properties) == (True, [], [])
    assert [(each.name, each.layer) for each in found.tensors] == [("b/w2", "b/MatMul_2")]
    assert diff(old, old | {"b/2/model.onnx": retrained}).compatible is True


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ("encoder_model decoder_model decoder_model_merged encoder_model_quantized", 2),
        ("model model_fp16 model_qint8_avx512 model_O4 model.opt", 1),
        ("best last epoch=3-step=20 checkpoint-500/model old/model", 1),
        ("fold_1/model fold_2/model", 2),
    ],
)
def test_copies_of_a_model_are_not_counted(names, parts):
    found = inspect({f"{name}.safetensors": weights(1) for name in names.split()})
    assert found.description.parameter_count == 2 * parts


def test_what_from_pretrained_ignores_is_no_part():
    files = saved("classifier") | {"embeddings.safetensors": WEIGHTS, "onnx/encoder.onnx": ONNX}
    assert inspect(files).chosen == ["model.safetensors"]
    files |= {"modules.json": b'[{"path": "2_Dense"}]', "2_Dense/model.safetensors": WEIGHTS}
    assert inspect(files).chosen == ["model.safetensors", "2_Dense/model.safetensors"]


# A layer of 256 inputs and 128 outputs at 4 bits, as each quantizer lays it out.
PACKED = {
    "gptq": (
        {
            "qweight": (32, 128, "i4"),
            "qzeros": (2, 16, "i4"),
            "scales": (2, 128, "e"),
            "g_idx": (256, "i4"),
        },
        {},
    ),
    "awq": ({"qweight": (256, 16, "i4"), "qzeros": (2, 16, "i4"), "scales": (2, 128, "e")}, {}),
    "mlx": (
        {"weight": (128, 32, "u4"), "scales": (128, 4, "e"), "biases": (128, 4, "e")},
        {"quantization": {"bits": 8, "l": {"bits": 4}}},
    ),
    "bitsandbytes": (
        {"weight": (16384, 1, "u1"), "weight.absmax": (512, "f"), "weight.quant_map": (16, "f")},
        {},
    ),
}


def packed(name):
    layout, config = PACKED[name]
    tensors = {f"l.{key}": np.ones(shape, dtype) for key, (*shape, dtype) in layout.items()}
    return {
        "model.safetensors": safetensors.numpy.save(tensors),
        "config.json": json.dumps(config).encode(),
    }


@pytest.mark.parametrize("name", PACKED)
def test_packed_weights_are_counted_one_by_one(name):
    model = describe(packed(name))
    assert [model.parameter_count, *(each.parameter_count for each in model.layers[:2])] == [
        256 * 128
    ] * 3
    assert model.warnings == []


def test_a_count_that_cannot_be_known_is_pointed_out():
    assert "may be too low" in describe(packed("mlx") | {"config.json": b"{}"}).warnings[0]


def test_a_trainers_checkpoint_is_one_inspected_model():
    files = saved("classifier") | saved("trainer")
    found = inspect(files)
    assert (found.chosen, found.roles["training_args.bin"]) == (
        ["model.safetensors"],
        "other_model",
    )
    assert (found.description.warnings, found.code) == ([], [])
    del files["model.safetensors"]
    with pytest.raises(InvalidModel, match="none of the files is a model"):
        inspect(files)


def test_code_cannot_hide_where_it_is_not_read(monkeypatch):
    mlmodel = saved("mlflow")["MLmodel"]
    assert describe(saved("mlflow") | {"null/xgboost.py": b""}).code == [
        "MLmodel: the code in null"
    ]
    merged = mlmodel.replace(b"loader_module: mlflow.xgboost", b"<<: {loader_module: mine}")
    assert "merge key" in describe({"model.onnx": ONNX, "inner/MLmodel": merged}).code[0]
    monkeypatch.setattr(formats.documents, "MAX_VALUES", 2000)
    padded = edited("classifier", "config.json", padding=[0] * 2000, auto_map={"AutoModel": "a.B"})
    assert describe(padded).code == ["config.json: not known, since it has over 2,000 values"]


def test_triton_serves_variants_as_models_of_their_own():
    files = {f"net_{each}/1/model.onnx": ONNX for each in ("fp16", "int8")}
    files |= {f"net_{each}/config.pbtxt": b"" for each in ("fp16", "int8")}
    assert describe(files).parameter_count == 3000


@pytest.mark.parametrize(("tied", "count"), [(True, 12), (False, 24)])
def test_a_tied_head_that_is_stored_twice_is_counted_once(tied, count):
    config = {"model_type": "llama", "architectures": ["LlamaModel"], "tie_word_embeddings": tied}
    tensors = dict.fromkeys(["embed_tokens.weight", "lm_head.weight"], np.ones((4, 3), "f"))
    files = {"model.safetensors": safetensors.numpy.save(tensors)}
    assert describe(files | {"config.json": json.dumps(config).encode()}).parameter_count == count


def test_a_folder_without_its_weights_is_told_so():
    with pytest.raises(InvalidModel, match=r"weights were not saved .* only config\.json, README"):
        describe({"config.json": b'{"model_type": "bert"}', "README.md": b"# A model"})


@pytest.mark.parametrize(
    ("name", "document", "code"),
    [
        ("model_index.json", {"checker": ["stable_diffusion", "X"]}, []),
        ("model_index.json", {"checker": ["our_diffusion", "X"]}, ["our_diffusion.X"]),
        ("config.json", {"in_features": 2, "activation_function": "torch.nn.Tanh"}, []),
        ("config.json", {"in_features": 2, "activation_function": "os.abort"}, ["os.abort"]),
    ],
)
def test_classes_that_a_configuration_names_are_code(name, document, code):
    found = describe({"m.safetensors": WEIGHTS, name: json.dumps(document).encode()})
    assert found.code == [f"{name}: {each}" for each in code]
