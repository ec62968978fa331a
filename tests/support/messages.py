"""BigDL files made by editing real ones with the protobuf library alone."""

import numpy as np

from modelyard.formats.bigdl import bigdl_pb2 as pb
from tests.support.corpus import model_bytes


def message(name):
    return pb.BigDLModule.FromString(model_bytes(name))


def storages(root):
    entries = root.attr["global_storage"].nameAttrListValue.attr.values()
    return {entry.tensorValue.storage.id: entry.tensorValue.storage for entry in entries}


def linear_stack(weights, first_id=1):
    """A Sequential of Linear layers without bias that hold these matrices."""
    root, template = message("empty_sequential"), message("linear")
    del template.attr["global_storage"]
    del template.parameters[1]
    template.attr["withBias"].boolValue = False
    for index, weight in enumerate(weights):
        layer = root.subModules.add()
        layer.CopyFrom(template)
        tensor = layer.parameters[0]
        layer.name = f"fc{index + 1}"
        layer.id, tensor.id, tensor.storage.id = (first_id + 3 * index + n for n in range(3))
        layer.attr["outputSize"].int32Value, layer.attr["inputSize"].int32Value = weight.shape
        tensor.size[:], tensor.stride[:] = weight.shape, (weight.shape[1], 1)
        tensor.nElements = weight.size
        stored = root.attr["global_storage"].nameAttrListValue.attr[str(tensor.id)].tensorValue
        stored.CopyFrom(tensor)
        stored.storage.float_data.extend(weight.ravel().tolist())
    return root.SerializeToString()


def matrices(seed, *shapes):
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def distinct_model(seed):
    return linear_stack(matrices(seed, (3, 4)))
