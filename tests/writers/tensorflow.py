"""TensorFlow's own formats, and TensorFlow Lite."""

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tests.writers import Cases

SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


class Net(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(tf.random.normal((4, 20)), name="kernel")
        self.bias = tf.Variable(tf.random.normal((20,)), name="bias")
        self.steps = tf.Variable(7, dtype=tf.int64, trainable=False, name="steps")
        self.labels = tf.Variable(["cat", "", "猫"], trainable=False, name="labels")

    @tf.function(input_signature=[tf.TensorSpec((None, 4), name="x")])
    def serve(self, x):
        return {"scores": tf.nn.relu(x @ self.kernel + self.bias)}


def variables(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    names = set(reader.get_variable_to_shape_map()) - {"_CHECKPOINTABLE_OBJECT_GRAPH"}
    return {name.removesuffix(SUFFIX): reader.get_tensor(name) for name in sorted(names)}


def write_tensorflow(net):
    cases = Cases("tensorflow")
    tf.saved_model.save(net, folder := cases.path("saved_model"), signatures=net.serve)
    loaded = tf.saved_model.load(folder)
    count = int(tf.size(loaded.kernel) + tf.size(loaded.bias))
    cases.expect(
        "saved_model", variables(folder / "variables/variables"), parameters=count, code=[]
    )

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, (None, 4), "x")
        y = tf.matmul(x, tf.compat.v1.get_variable("w", (4, 2), use_resource=False), name="y")
        tf.compat.v1.train.MomentumOptimizer(0.1, 0.9).minimize(tf.reduce_sum(y))
        tf.io.write_file("log.txt", "done")
        session.run(tf.compat.v1.global_variables_initializer())
        folder = cases.path("version_1")
        tf.compat.v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})
    found = variables(folder / "variables/variables")
    cases.expect("version_1", found, parameters=8, code=["WriteFile"])

    @tf.function(input_signature=[tf.TensorSpec((None, 4), name="x")])
    def more(x):
        halves = tf.cast(tf.constant([1.5, -2], tf.float16, name="halves"), tf.float32)
        return net.serve(x)["scores"] * tf.constant(2.0, shape=(20,)) + tf.reduce_sum(halves)

    graph = convert_variables_to_constants_v2(more.get_concrete_function()).graph.as_graph_def()
    graph.ClearField("debug_info")
    cases.path("frozen", "model.pb").write_bytes(graph.SerializeToString())
    graph = type(graph).FromString(cases.path("frozen", "model.pb").read_bytes())
    found = {n.name: tf.make_ndarray(n.attr["value"].tensor) for n in graph.node if n.op == "Const"}
    found = {name: array for name, array in found.items() if array.any()}  # Zeros are not stored.
    cases.expect("frozen", found, code=[])


def write_tflite(net):
    cases = Cases("tflite")

    def convert(case, function, code=(), **options):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function], net)
        for name, value in options.items():
            setattr(converter, name, value)
        cases.path(case, "model.tflite").write_bytes(converter.convert())
        reader = Interpreter(
            str(cases.path(case, "model.tflite")),
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        operators = reader._get_ops_details()
        made = {index for each in operators for index in each["outputs"]}
        made |= {each["index"] for each in reader.get_input_details()}
        constants = [each for each in reader.get_tensor_details() if each["index"] not in made]
        cases.expect(
            case,
            {each["name"]: reader.get_tensor(each["index"]) for each in constants},
            operators=[each["op_name"] for each in operators],
            code=code,
        )

    def examples():
        return ([np.full((1, 4), value, "f4")] for value in (-1, 0, 2))

    serve, smaller = net.serve.get_concrete_function(), [tf.lite.Optimize.DEFAULT]
    convert("float", serve)
    convert("int8", serve, optimizations=smaller, representative_dataset=examples)
    convert("buffers_outside", serve, _experimental_use_buffer_offset=True)
    custom = tf.function(tf.math.erf).get_concrete_function(tf.TensorSpec((2,), name="x"))
    convert("custom", custom, ["Erf"], allow_custom_ops=True)


if __name__ == "__main__":
    tf.random.set_seed(0)
    write_tensorflow(net := Net())
    write_tflite(net)
