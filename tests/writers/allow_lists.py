"""Writes the allow-lists, and TensorFlow Lite's schema, from the frameworks' own tables."""

import importlib
import inspect
import json
import pkgutil
import re
import sys
import textwrap
from pathlib import Path

FORMATS = Path(__file__).parents[2] / "app/modelyard/formats"

# Names that only make values. None of them imports, evaluates, opens a file or gets an attribute.
PLAIN = {
    "builtins": "bool bytearray bytes complex dict float frozenset int list long object range set "
    "slice str tuple unicode xrange NoneType",
    "_codecs": "encode",
    "argparse": "Namespace",
    "array": "array _array_reconstructor",
    "collections": "Counter OrderedDict defaultdict deque",
    "copyreg": "_reconstructor __newobj__",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "pathlib": "Path PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "types": "SimpleNamespace",
    "joblib.numpy_pickle": "NumpyArrayWrapper",
    "numpy": "dtype matrix ndarray bool_ mean median sum floating inexact integer number",
    "numpy.core.multiarray": "_reconstruct scalar",
    "numpy.core.numeric": "_frombuffer",
    "numpy.matrixlib.defmatrix": "matrix",
    "numpy.ma": "MaskedArray",
    "numpy.ma.core": "MaskedArray _mareconstruct",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random._mt19937": "MT19937",
    "numpy.random._pcg64": "PCG64",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "numpy.random.mtrand": "RandomState",
    "pandas": "Categorical CategoricalDtype DataFrame Index RangeIndex Series StringDtype",
    "pandas._libs.internals": "_unpickle_block",
    "pandas._libs.arrays": "__pyx_unpickle_NDArrayBacked",
    "pandas.arrays": "StringArray",
    "pandas.core.arrays.categorical": "Categorical",
    "pandas.core.dtypes.dtypes": "CategoricalDtype",
    "pandas.core.frame": "DataFrame",
    "pandas.core.indexes.base": "Index _new_Index",
    "pandas.core.indexes.range": "RangeIndex",
    "pandas.core.internals.managers": "BlockManager SingleBlockManager",
    "pandas.core.series": "Series",
    **{
        f"scipy.sparse.{private}{kind}": f"{kind}_array {kind}_matrix"
        for kind in ("coo", "csc", "csr", "dia")
        for private in ("", "_")
    },
    "scipy.interpolate._interpolate": "interp1d",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.metrics._dist_metrics": "newObj",
    "sklearn.neighbors._ball_tree": "newObj",
    "sklearn.neighbors._kd_tree": "newObj",
    "sklearn.feature_selection._univariate_selection": "chi2 f_classif f_regression",
    "accelerate.state": "PartialState",
    "accelerate.utils.dataclasses": "DistributedType",
    "transformers.trainer_pt_utils": "AcceleratorConfig",
    "transformers.trainer_utils": "HubStrategy IntervalStrategy SaveStrategy SchedulerType",
    "transformers.training_args": "OptimizerNames TrainingArguments",
    "transformers.training_args_seq2seq": "Seq2SeqTrainingArguments",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier LGBMModel LGBMRanker LGBMRegressor",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGBClassifier XGBRanker XGBRegressor XGBRFClassifier XGBRFRegressor",
    "torch": "Size Tensor device per_channel_affine per_channel_affine_float_qparams "
    "per_channel_symmetric per_tensor_affine per_tensor_symmetric",
    "torch._tensor": "_rebuild_from_type_v2",
    "torch._utils": "_rebuild_device_tensor_from_cpu_tensor _rebuild_device_tensor_from_numpy "
    "_rebuild_meta_tensor_no_storage _rebuild_nested_tensor _rebuild_parameter "
    "_rebuild_parameter_with_state _rebuild_qtensor _rebuild_sparse_tensor _rebuild_tensor "
    "_rebuild_tensor_v2 _rebuild_tensor_v3",
    "torch._C._nn": "gelu",
    "torch.jit._pickle": "build_boollist build_doublelist build_intlist build_tensorlist "
    "restore_type_tag",
    "torch.nn.functional": "gelu relu silu",
    "torch.nn.modules.linear": "NonDynamicallyQuantizableLinear",
    "torch.nn.parameter": "Parameter",
    "torch.nn.utils.spectral_norm": "SpectralNorm SpectralNormLoadStateDictPreHook "
    "SpectralNormStateDictHook",
    "torch.nn.utils.weight_norm": "WeightNorm",
    "torch.distributed.checkpoint.filesystem": "_StorageInfo",
    "torch.distributed.checkpoint.metadata": "BytesStorageMetadata ChunkStorageMetadata Metadata "
    "MetadataIndex StorageMeta TensorProperties TensorStorageMetadata _MEM_FORMAT_ENCODING",
    "torch.serialization": "_get_layout",
    "torch.storage": "UntypedStorage",
    "torch.torch_version": "TorchVersion",
}
# TensorFlow's operators that reach files, the network, Python or graphs that are held as text.
UNSAFE = re.compile(
    r"PyFunc|File(?!name)|Reader|Print|Debug|Dataset|Iterator(?!GetNext$)|Summary|Rpc|Remote|Send"
    r"|Recv|Abort|ImmutableConst|^Save(Slices)?$|^Restore(Slice)?$|LoadAndRemap|VocabRemap"
    r"|Xla|RecordInput|Collective|Nccl|Dump|TPU|^_"
)


def write(format, words):
    lines = textwrap.wrap(" ".join(words), 100, break_long_words=False)
    head = "# Written by tests/writers/allow_lists.py."
    (FORMATS / format / "allowed.txt").write_text("\n".join([head, *lines, ""]))


def pickles():
    import numpy as np
    import sklearn
    import torch

    found = {module: set(names.split()) for module, names in PLAIN.items()}

    def add(values):
        for value in values:
            found.setdefault(value.__module__, set()).add(value.__name__)

    functions = {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
    found["numpy"] |= functions | {kind.__name__ for kind in np.sctypeDict.values()}
    found["numpy.core._multiarray_umath"] = functions
    found["torch"] |= {
        name
        for name, value in vars(torch).items()
        if isinstance(value, torch.dtype) or re.fullmatch(r"[A-Z]\w+(Storage|Tensor)", name)
    }
    add(v for v in vars(torch.nn.modules).values() if inspect.isclass(v))
    add(v for v in vars(torch.optim).values() if inspect.isclass(v))
    skipped = re.compile(
        r"\.(tests|datasets|externals|utils|experimental|callback|conftest|_[bm_])"
    )
    for each in pkgutil.walk_packages(sklearn.__path__, "sklearn."):
        if not skipped.match(each.name, len("sklearn")) and ".tests" not in each.name:
            members = vars(importlib.import_module(each.name)).values()
            own = [v for v in members if getattr(v, "__module__", "") in (each.name, "_loss")]
            add(
                v
                for v in own
                if inspect.isclass(v) or "__pyx_unpickle" in getattr(v, "__name__", "")
            )
    add(v for v in vars(sklearn.metrics).values() if inspect.isfunction(v))
    write("pickle", [w for module in sorted(found) for w in (f"{module}.", *sorted(found[module]))])


def keras():
    import keras
    import tf_keras

    names = {"Functional", "Model", "Sequential", "function", "Policy", "TensorShape"}
    names |= {"__keras_tensor__", "__tuple__", "__tensor__", "__numpy__", "__slice__", "__bytes__"}
    names |= {"__ellipsis__", "__typespec__"}
    parts = "activations constraints initializers layers losses metrics optimizers regularizers"
    for library in (keras, tf_keras):
        for part in [*(getattr(library, p) for p in parts.split()), library.optimizers.schedules]:
            names |= {name for name, value in vars(part).items() if callable(value)}
    names |= set(tf_keras.utils.get_custom_objects())  # Its own optimizers, such as Custom>Adam.
    names |= {name for name in vars(keras.dtype_policies) if name.endswith("Policy")}
    for name in ("numpy", "nn", "math", "core", "image", "linalg"):
        members = vars(importlib.import_module(f"keras.src.ops.{name}")).items()
        names |= {k for k, v in members if inspect.isclass(v) and issubclass(v, keras.Operation)}
    # These run or load what their settings name, or read and write files.
    names -= {"Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
    names -= {"get", "serialize", "deserialize"}
    write("keras", sorted(name for name in names if name[:2] == "__" or name[0] != "_"))


def tensorflow():
    import tensorflow as tf
    from ai_edge_litert import schema_py_generated as schema

    operators = (name for name in vars(tf.raw_ops) if name[0].isupper())
    write("tensorflow", sorted(name for name in operators if not UNSAFE.search(name)))

    def members(enum):
        return {value: name for name, value in vars(enum).items() if isinstance(value, int)}

    def options(name):
        """Each field's name, `struct` type, and default. A vector's type starts with [."""
        source, found = inspect.getsource(getattr(schema, name)), []
        for field, body in re.findall(r"def (\w+)\(self(?:, j)?\):\n(.*?)(?=\n\n)", source, re.S):
            slot = re.search(r"Offset\((\d+)\)", body)
            if not slot or (
                int(slot[1]) // 2 - 2 != len(found)
                and field.endswith(("AsNumpy", "Length", "IsNone"))
            ):
                continue
            kinds = re.findall(r"number_types\.(\w+)Flags", body)[1:]
            found += [None] * (int(slot[1]) // 2 - 2 - len(found))
            codes = {"Bool": "?", "Int8": "b", "Uint8": "B", "Int32": "i", "Uint32": "I"}
            codes |= {"Int64": "q", "Uint64": "Q", "Float32": "f"}
            form = "[B" if "String(" in body else "[" * ("Vector(" in body) + codes[kinds[0]]
            default = None if form[0] == "[" else eval(body.rsplit("return ", 1)[1])
            found.append([re.sub(r"(?<!^)(?=[A-Z])", "_", field).lower(), form, default])
        return found

    tables = {"operators": members(schema.BuiltinOperator)}
    for key, union in (("options", schema.BuiltinOptions), ("options_2", schema.BuiltinOptions2)):
        found = {number: options(name) for number, name in members(union).items() if number}
        tables[key] = {number: fields for number, fields in found.items() if fields}
    text = json.dumps(tables).replace("]], ", "]],\n").replace("}, ", "},\n")
    (FORMATS / "tflite/schema.json").write_text(re.sub(r'(, )("\d*0": ")', r",\n\2", text) + "\n")


if __name__ == "__main__":
    for each in sys.argv[1:] or ("pickles", "keras", "tensorflow"):
        globals()[each]()
