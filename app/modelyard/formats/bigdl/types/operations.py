"""Constants, variables and operations, mostly of graphs imported from TensorFlow."""

from collections.abc import Callable

from modelyard.errors import InvalidModel
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import Serializer, registry
from modelyard.formats.bigdl.shapes import Activity, Run, tensors
from modelyard.formats.bigdl.tensors import View


def _holding(attribute: str) -> Callable[[Module, Activity, Run], Activity]:
    def shape(module: Module, given: Activity, run: Run) -> Activity:
        view = module.get(attribute, View)
        return view.shape if view.size else None

    return shape


def _numbered(prefix: str, count: str, length: int | None = None) -> Callable[[Module], None]:
    """Checks a list of integer arrays that is written as attributes `prefix`0, `prefix`1, ..."""

    def check(module: Module) -> None:
        for index in range(module.get(count, int)):
            if length not in (None, len(module.array(f"{prefix}{index}", int))):
                raise InvalidModel(f"{prefix}{index} must have {length} numbers")

    return check


def _pairwise(module: Module, given: Activity, run: Run) -> Activity:
    shapes = tensors(given)
    return shapes[0] if shapes and len(set(shapes)) == 1 and None not in shapes[0] else None


registry.register(
    "tf.Const ops.Const", Serializer(requires={"value": View}, flow=_holding("value"))
)
registry.register(
    "tf.Variable",
    Serializer(
        parameters=lambda module: {"variableValue": None},
        stored=lambda module: [module.get("variableValue", View)],
        scratch=("variableGradient",),
        flow=_holding("variableValue"),
    ),
)
registry.register(
    "tf.ParseExample ops.ParseExample",
    Serializer(
        requires={"nDense": int, "tDense": list}, check=_numbered("shapeSize_", "shapeSize")
    ),
)
registry.register(
    "tf.ParseSingleExample",
    Serializer(
        requires={"denseKeys": list, "tDense": list}, check=_numbered("shapeSize_", "shapeSize")
    ),
)
registry.register("tf.DecodeRaw ops.DecodeRaw", Serializer(requires={"outType": int}))
registry.register("tf.StrideSlice", Serializer(check=_numbered("spec_", "sliceLen", 4)))
registry.register("ops.RandomUniform", Serializer(requires={"minVal": float, "maxVal": float}))
registry.register(
    "ops.Cast ops.Ceil ops.Erf ops.Exp ops.Floor ops.LogicalNot ops.Round ops.Sign",
    Serializer(output_shape=lambda module, dims: dims),
)
registry.register(
    """
    ops.Equal ops.NotEqual ops.Greater ops.GreaterEqual ops.Less ops.LessEqual ops.LogicalAnd
    ops.LogicalOr ops.Maximum ops.Minimum ops.SquaredDifference
    """,
    Serializer(flow=_pairwise),
)
