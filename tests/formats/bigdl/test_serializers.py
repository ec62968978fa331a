import os
import subprocess
import sys
import tomllib

import pytest

from modelyard.errors import InvalidSetup
from modelyard.formats.bigdl import Serializer, classes
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl.serializers import CELL, CONTAINER, DEFAULT, KERAS, Registry, family_of
from modelyard.formats.bigdl.types import registry
from tests.support.corpus import BROKEN
from tests.support.programs import ROOT

SPECIAL_IN_BIGDL = """
    BatchNormalization SpatialBatchNormalization BinaryTreeLSTM Recurrent BiRecurrent
    RecurrentDecoder MultiRNNCell TimeDistributed StaticGraph DynamicGraph keras.Model
    keras.Sequential keras.KerasLayerWrapper CAddTable MapTable Maxout Scale MaskedSelect Reshape
    Transpose SpatialContrastiveNormalization SpatialDivisiveNormalization
    SpatialSubtractiveNormalization SpatialFullConvolution SpatialSeparableConvolution SReLU
    SpatialMaxPooling VolumetricMaxPooling Echo quantized.Linear quantized.SpatialConvolution
    quantized.SpatialDilatedConvolution tf.ParseExample tf.ParseSingleExample tf.DecodeRaw
    ops.RandomUniform tf.StrideSlice Transformer models.maskrcnn.MaskRCNN zoo.Model zoo.GraphNet
    zoo.InternalRecurrent
"""


def test_every_type_that_bigdl_registers_is_registered():
    assert [name for name in SPECIAL_IN_BIGDL.split() if name not in registry] == []


def test_a_name_is_registered_once():
    own = Registry()
    own.register("A B", Serializer())
    with pytest.raises(InvalidSetup, match="B is already registered"):
        own.register("B", Serializer())


@pytest.mark.parametrize(
    ("fields", "serializer"),
    [
        ({"subModules": [{}]}, CONTAINER),
        ({"attr": {"is_cell_module": {}}}, CELL),
        ({"attr": {"is_keras_module": {}}}, KERAS),
        ({}, DEFAULT),
    ],
)
def test_dispatch_of_an_unregistered_type(fields, serializer):
    family = family_of(pb.BigDLModule(**fields))
    assert registry.find("com.example.Layer", family) is serializer


@pytest.mark.parametrize(
    ("class_name", "name"),
    [
        ("bigdl.dllib.nn.quantized.Linear", "quantized.Linear"),
        ("bigdl.dllib.nn.internal.Dense", "keras.Dense"),
        ("bigdl.dllib.keras.layers.internal.InternalRecurrent", "zoo.InternalRecurrent"),
        ("zoo.pipeline.api.keras.models.Model", "zoo.Model"),
        ("zoo.pipeline.api.net.GraphNet", "zoo.GraphNet"),
        ("bigdl.dllib.models.maskrcnn.MaskRCNN", "models.maskrcnn.MaskRCNN"),
    ],
)
def test_class_names_under_each_prefix(class_name, name):
    assert classes.type_of(f"com.intel.analytics.{class_name}") == name
    assert name in classes.SHIPPED


def test_the_example_plugin_adds_its_layer(tmp_path):
    example = ROOT / "examples/custom_layer"
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    installed = tmp_path / "swish_layer-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: swish-layer\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {target}\n"
            for group, entries in project["entry-points"].items()
            for name, target in entries.items()
        )
    )
    script = (
        "import sys; from modelyard.formats import File, inspect;"
        "model = inspect([File.open(sys.argv[1])], [(2, 4)]).description;"
        "print(model.warnings, model.outputs[0].shape)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, BROKEN / "unknown_class.model"],
        env=os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{example}"},
        text=True,
    )
    assert output.strip() == "[] [2, 3]"
