"""One converter per attribute type, between its protobuf form and a Python value."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from google.protobuf import any_pb2

from modelyard.errors import InvalidModel
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl.module import (
    Attribute,
    Custom,
    InitMethod,
    Module,
    NameList,
    Regularizer,
    Shape,
)
from modelyard.formats.bigdl.tensors import View

INIT_ARGUMENTS = {
    "RANDOM_UNIFORM_PARAM": ("lower", "upper"),
    "RANDOM_NORMAL": ("mean", "stdv"),
    "CONST": ("value",),
}


class Loading(Protocol):
    def module(self, message: pb.BigDLModule) -> Module: ...

    def view(self, message: pb.BigDLTensor) -> View | None: ...


class Saving(Protocol):
    def module(self, module: Module) -> pb.BigDLModule: ...

    def view(self, view: View) -> pb.BigDLTensor: ...


class Converter(NamedTuple):
    field: str
    array_field: str
    load: Callable[[Any, Loading], Any] | None = None  # None: protobuf's value is ours.
    save: Callable[[Any, Saving], Any] | None = None
    null: Any = None  # What stands for null inside an array.


def load_attributes(messages: Mapping[str, pb.AttrValue], loader: Loading) -> dict[str, Attribute]:
    """Sorted by name, since the order in a file is arbitrary."""
    loaded = {}
    for name in sorted(messages):
        try:
            loaded[name] = load_attribute(messages[name], loader)
        except InvalidModel as error:
            if "layer" in error.facts:
                raise
            raise InvalidModel(f"attribute {name}: {error.detail}") from None
    return loaded


def load_attribute(message: pb.AttrValue, loader: Loading) -> Attribute:
    # Goes by the field that is set: BigDL leaves `dataType` at 0 in places.
    field = message.WhichOneof("value")
    if field is None:
        kind: int = message.dataType
        if kind != pb.ARRAY_VALUE and kind not in CONVERTERS:
            raise InvalidModel(f"data type {kind} is not one that an attribute can have")
        unset: Any = [] if kind == pb.ARRAY_VALUE else "NCHW" if kind == pb.DATA_FORMAT else None
        return Attribute(kind, unset, 0, message.subType)
    if field == "arrayValue":
        array = message.arrayValue
        return Attribute(
            pb.ARRAY_VALUE, _load_array(array, loader), array.datatype, message.subType
        )
    kind, load = _BY_FIELD[field]
    value = getattr(message, field)
    return Attribute(kind, load(value, loader) if load else value, 0, message.subType)


def _load_array(array: pb.AttrValue.ArrayValue, loader: Loading) -> list[Any] | None:
    if array.size in (0, -1):
        return None if array.size else []
    converter = CONVERTERS.get(array.datatype)
    if converter is None:
        raise InvalidModel(f"data type {array.datatype} is not one that an array can have")
    items = getattr(array, converter.array_field)
    if len(items) != array.size:
        raise InvalidModel(f"the array claims {array.size} elements and has {len(items)}")
    return [converter.load(item, loader) for item in items] if converter.load else items[:]


def save_attribute(attribute: Attribute, saver: Saving) -> pb.AttrValue:
    kind, value, element_type, sub_type = attribute
    fields: dict[str, Any] = {"dataType": pb.CUSTOM if sub_type else kind, "subType": sub_type}
    if kind == pb.ARRAY_VALUE:
        array = fields["arrayValue"] = {
            "size": -1 if value is None else len(value),
            "datatype": element_type,
        }
        if value:
            converter = CONVERTERS[element_type]
            array[converter.array_field] = [_save(converter, item, saver) for item in value]
    elif value is not None:
        fields[CONVERTERS[kind].field] = _save(CONVERTERS[kind], value, saver)
    return pb.AttrValue(**fields)


def _save(converter: Converter, value: Any, saver: Saving) -> Any:
    if value is None:
        return converter.null
    return converter.save(value, saver) if converter.save else value


def _enum_name(enum: Any, number: int) -> str:
    try:
        return str(enum.Name(number))
    except ValueError:
        raise InvalidModel(f"{number} is not a known {enum.DESCRIPTOR.name}") from None


def _load_regularizer(message: pb.Regularizer, _: Loading) -> Regularizer | None:
    if not message.regularData:
        return None
    if len(message.regularData) != 2:
        raise InvalidModel(f"a regularizer has {len(message.regularData)} numbers, not l1 and l2")
    kind = _enum_name(pb.RegularizerType, message.regularizerType)
    return Regularizer(kind, *message.regularData)


def _load_init_method(message: pb.InitMethod, _: Loading) -> InitMethod | None:
    if message.methodType == pb.EMPTY_INITIALIZATION:
        return None
    kind = _enum_name(pb.InitMethodType, message.methodType)
    needed = len(INIT_ARGUMENTS.get(kind, ()))
    if len(message.data) < needed:
        raise InvalidModel(f"{kind} takes {needed} arguments, not {len(message.data)}")
    return InitMethod(kind, tuple(message.data[:needed]))


def load_shape(message: pb.Shape) -> Shape | None:
    if message.ssize == 0:
        return None
    shape: Shape = tuple(message.shapeValue)
    if message.shapeType == pb.Shape.MULTI:
        shape = [load_shape(part) or () for part in message.shape]
    if len(shape) != message.ssize:
        raise InvalidModel(f"a shape claims {message.ssize} entries and has {len(shape)}")
    return shape


def save_shape(shape: Shape) -> pb.Shape:
    if isinstance(shape, tuple):
        return pb.Shape(ssize=len(shape), shapeValue=shape)
    return pb.Shape(shapeType=pb.Shape.MULTI, ssize=len(shape), shape=map(save_shape, shape))


def _save_name_list(names: NameList, saver: Saving) -> pb.NameAttrList:
    attributes = {key: save_attribute(each, saver) for key, each in names.attributes.items()}
    return pb.NameAttrList(name=names.name, attr=attributes)


CONVERTERS: dict[int, Converter] = {
    pb.INT32: Converter("int32Value", "i32"),
    pb.INT64: Converter("int64Value", "i64"),
    pb.FLOAT: Converter("floatValue", "flt"),
    pb.DOUBLE: Converter("doubleValue", "dbl"),
    pb.STRING: Converter("stringValue", "str"),
    pb.BOOL: Converter("boolValue", "boolean"),
    pb.REGULARIZER: Converter(
        "regularizerValue",
        "regularizer",
        _load_regularizer,
        lambda value, _: pb.Regularizer(regularizerType=value.kind, regularData=value[1:]),
        pb.Regularizer(),
    ),
    pb.TENSOR: Converter(
        "tensorValue",
        "tensor",
        lambda message, loader: loader.view(message),
        lambda view, saver: saver.view(view),
        pb.BigDLTensor(),
    ),
    pb.VARIABLE_FORMAT: Converter(
        "variableFormatValue",
        "variableFormat",
        lambda number, _: _enum_name(pb.VarFormat, number) if number else None,
        null=pb.EMPTY_FORMAT,
    ),
    pb.INITMETHOD: Converter(
        "initMethodValue",
        "initMethod",
        _load_init_method,
        lambda value, _: pb.InitMethod(methodType=value.kind, data=value.arguments),
        pb.InitMethod(),
    ),
    pb.MODULE: Converter(
        "bigDLModuleValue",
        "bigDLModule",
        lambda message, loader: loader.module(message) if message.moduleType else None,
        lambda module, saver: saver.module(module),
        pb.BigDLModule(),
    ),
    pb.NAME_ATTR_LIST: Converter(
        "nameAttrListValue",
        "nameAttrList",
        lambda message, loader: NameList(message.name, load_attributes(message.attr, loader)),
        _save_name_list,
    ),
    pb.DATA_FORMAT: Converter(
        "dataFormatValue", "dataFormat", lambda number, _: _enum_name(pb.InputDataFormat, number)
    ),
    pb.CUSTOM: Converter(
        "customValue",
        "custom",
        lambda message, _: Custom(message.type_url, message.value),
        lambda value, _: any_pb2.Any(type_url=value.type_url, value=value.data),
    ),
    pb.SHAPE: Converter(
        "shape",
        "shape",
        lambda message, _: load_shape(message),
        lambda shape, _: save_shape(shape),
        pb.Shape(),
    ),
}

_BY_FIELD = {converter.field: (kind, converter.load) for kind, converter in CONVERTERS.items()}
