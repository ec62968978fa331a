from google.protobuf import any_pb2 as _any_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DataType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    INT32: _ClassVar[DataType]
    INT64: _ClassVar[DataType]
    FLOAT: _ClassVar[DataType]
    DOUBLE: _ClassVar[DataType]
    STRING: _ClassVar[DataType]
    BOOL: _ClassVar[DataType]
    CHAR: _ClassVar[DataType]
    SHORT: _ClassVar[DataType]
    BYTES: _ClassVar[DataType]
    REGULARIZER: _ClassVar[DataType]
    TENSOR: _ClassVar[DataType]
    VARIABLE_FORMAT: _ClassVar[DataType]
    INITMETHOD: _ClassVar[DataType]
    MODULE: _ClassVar[DataType]
    NAME_ATTR_LIST: _ClassVar[DataType]
    ARRAY_VALUE: _ClassVar[DataType]
    DATA_FORMAT: _ClassVar[DataType]
    CUSTOM: _ClassVar[DataType]
    SHAPE: _ClassVar[DataType]

class VarFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EMPTY_FORMAT: _ClassVar[VarFormat]
    DEFAULT: _ClassVar[VarFormat]
    ONE_D: _ClassVar[VarFormat]
    IN_OUT: _ClassVar[VarFormat]
    OUT_IN: _ClassVar[VarFormat]
    IN_OUT_KW_KH: _ClassVar[VarFormat]
    OUT_IN_KW_KH: _ClassVar[VarFormat]
    GP_OUT_IN_KW_KH: _ClassVar[VarFormat]
    GP_IN_OUT_KW_KH: _ClassVar[VarFormat]
    OUT_IN_KT_KH_KW: _ClassVar[VarFormat]

class InitMethodType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EMPTY_INITIALIZATION: _ClassVar[InitMethodType]
    RANDOM_UNIFORM: _ClassVar[InitMethodType]
    RANDOM_UNIFORM_PARAM: _ClassVar[InitMethodType]
    RANDOM_NORMAL: _ClassVar[InitMethodType]
    ZEROS: _ClassVar[InitMethodType]
    ONES: _ClassVar[InitMethodType]
    CONST: _ClassVar[InitMethodType]
    XAVIER: _ClassVar[InitMethodType]
    BILINEARFILLER: _ClassVar[InitMethodType]

class RegularizerType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    L1L2Regularizer: _ClassVar[RegularizerType]
    L1Regularizer: _ClassVar[RegularizerType]
    L2Regularizer: _ClassVar[RegularizerType]

class InputDataFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NCHW: _ClassVar[InputDataFormat]
    NHWC: _ClassVar[InputDataFormat]

class TensorType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DENSE: _ClassVar[TensorType]
    QUANT: _ClassVar[TensorType]
INT32: DataType
INT64: DataType
FLOAT: DataType
DOUBLE: DataType
STRING: DataType
BOOL: DataType
CHAR: DataType
SHORT: DataType
BYTES: DataType
REGULARIZER: DataType
TENSOR: DataType
VARIABLE_FORMAT: DataType
INITMETHOD: DataType
MODULE: DataType
NAME_ATTR_LIST: DataType
ARRAY_VALUE: DataType
DATA_FORMAT: DataType
CUSTOM: DataType
SHAPE: DataType
EMPTY_FORMAT: VarFormat
DEFAULT: VarFormat
ONE_D: VarFormat
IN_OUT: VarFormat
OUT_IN: VarFormat
IN_OUT_KW_KH: VarFormat
OUT_IN_KW_KH: VarFormat
GP_OUT_IN_KW_KH: VarFormat
GP_IN_OUT_KW_KH: VarFormat
OUT_IN_KT_KH_KW: VarFormat
EMPTY_INITIALIZATION: InitMethodType
RANDOM_UNIFORM: InitMethodType
RANDOM_UNIFORM_PARAM: InitMethodType
RANDOM_NORMAL: InitMethodType
ZEROS: InitMethodType
ONES: InitMethodType
CONST: InitMethodType
XAVIER: InitMethodType
BILINEARFILLER: InitMethodType
L1L2Regularizer: RegularizerType
L1Regularizer: RegularizerType
L2Regularizer: RegularizerType
NCHW: InputDataFormat
NHWC: InputDataFormat
DENSE: TensorType
QUANT: TensorType

class BigDLModule(_message.Message):
    __slots__ = ("name", "subModules", "weight", "bias", "preModules", "nextModules", "moduleType", "attr", "version", "train", "namePostfix", "id", "inputShape", "outputShape", "hasParameters", "parameters", "isMklInt8Enabled", "inputDimMasks", "inputScales", "outputDimMasks", "outputScales", "weightDimMasks", "weightScales")
    class AttrEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: AttrValue
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[AttrValue, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUBMODULES_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    PREMODULES_FIELD_NUMBER: _ClassVar[int]
    NEXTMODULES_FIELD_NUMBER: _ClassVar[int]
    MODULETYPE_FIELD_NUMBER: _ClassVar[int]
    ATTR_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TRAIN_FIELD_NUMBER: _ClassVar[int]
    NAMEPOSTFIX_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    INPUTSHAPE_FIELD_NUMBER: _ClassVar[int]
    OUTPUTSHAPE_FIELD_NUMBER: _ClassVar[int]
    HASPARAMETERS_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    ISMKLINT8ENABLED_FIELD_NUMBER: _ClassVar[int]
    INPUTDIMMASKS_FIELD_NUMBER: _ClassVar[int]
    INPUTSCALES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTDIMMASKS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTSCALES_FIELD_NUMBER: _ClassVar[int]
    WEIGHTDIMMASKS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTSCALES_FIELD_NUMBER: _ClassVar[int]
    name: str
    subModules: _containers.RepeatedCompositeFieldContainer[BigDLModule]
    weight: BigDLTensor
    bias: BigDLTensor
    preModules: _containers.RepeatedScalarFieldContainer[str]
    nextModules: _containers.RepeatedScalarFieldContainer[str]
    moduleType: str
    attr: _containers.MessageMap[str, AttrValue]
    version: str
    train: bool
    namePostfix: str
    id: int
    inputShape: Shape
    outputShape: Shape
    hasParameters: bool
    parameters: _containers.RepeatedCompositeFieldContainer[BigDLTensor]
    isMklInt8Enabled: bool
    inputDimMasks: int
    inputScales: _containers.RepeatedCompositeFieldContainer[AttrValue]
    outputDimMasks: int
    outputScales: _containers.RepeatedCompositeFieldContainer[AttrValue]
    weightDimMasks: int
    weightScales: _containers.RepeatedCompositeFieldContainer[AttrValue]
    def __init__(self, name: _Optional[str] = ..., subModules: _Optional[_Iterable[_Union[BigDLModule, _Mapping]]] = ..., weight: _Optional[_Union[BigDLTensor, _Mapping]] = ..., bias: _Optional[_Union[BigDLTensor, _Mapping]] = ..., preModules: _Optional[_Iterable[str]] = ..., nextModules: _Optional[_Iterable[str]] = ..., moduleType: _Optional[str] = ..., attr: _Optional[_Mapping[str, AttrValue]] = ..., version: _Optional[str] = ..., train: _Optional[bool] = ..., namePostfix: _Optional[str] = ..., id: _Optional[int] = ..., inputShape: _Optional[_Union[Shape, _Mapping]] = ..., outputShape: _Optional[_Union[Shape, _Mapping]] = ..., hasParameters: _Optional[bool] = ..., parameters: _Optional[_Iterable[_Union[BigDLTensor, _Mapping]]] = ..., isMklInt8Enabled: _Optional[bool] = ..., inputDimMasks: _Optional[int] = ..., inputScales: _Optional[_Iterable[_Union[AttrValue, _Mapping]]] = ..., outputDimMasks: _Optional[int] = ..., outputScales: _Optional[_Iterable[_Union[AttrValue, _Mapping]]] = ..., weightDimMasks: _Optional[int] = ..., weightScales: _Optional[_Iterable[_Union[AttrValue, _Mapping]]] = ...) -> None: ...

class BigDLTensor(_message.Message):
    __slots__ = ("datatype", "size", "stride", "offset", "dimension", "nElements", "isScalar", "storage", "id", "tensorType")
    DATATYPE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DIMENSION_FIELD_NUMBER: _ClassVar[int]
    NELEMENTS_FIELD_NUMBER: _ClassVar[int]
    ISSCALAR_FIELD_NUMBER: _ClassVar[int]
    STORAGE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    TENSORTYPE_FIELD_NUMBER: _ClassVar[int]
    datatype: DataType
    size: _containers.RepeatedScalarFieldContainer[int]
    stride: _containers.RepeatedScalarFieldContainer[int]
    offset: int
    dimension: int
    nElements: int
    isScalar: bool
    storage: TensorStorage
    id: int
    tensorType: TensorType
    def __init__(self, datatype: _Optional[_Union[DataType, str]] = ..., size: _Optional[_Iterable[int]] = ..., stride: _Optional[_Iterable[int]] = ..., offset: _Optional[int] = ..., dimension: _Optional[int] = ..., nElements: _Optional[int] = ..., isScalar: _Optional[bool] = ..., storage: _Optional[_Union[TensorStorage, _Mapping]] = ..., id: _Optional[int] = ..., tensorType: _Optional[_Union[TensorType, str]] = ...) -> None: ...

class TensorStorage(_message.Message):
    __slots__ = ("datatype", "float_data", "double_data", "bool_data", "string_data", "int_data", "long_data", "bytes_data", "id")
    DATATYPE_FIELD_NUMBER: _ClassVar[int]
    FLOAT_DATA_FIELD_NUMBER: _ClassVar[int]
    DOUBLE_DATA_FIELD_NUMBER: _ClassVar[int]
    BOOL_DATA_FIELD_NUMBER: _ClassVar[int]
    STRING_DATA_FIELD_NUMBER: _ClassVar[int]
    INT_DATA_FIELD_NUMBER: _ClassVar[int]
    LONG_DATA_FIELD_NUMBER: _ClassVar[int]
    BYTES_DATA_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    datatype: DataType
    float_data: _containers.RepeatedScalarFieldContainer[float]
    double_data: _containers.RepeatedScalarFieldContainer[float]
    bool_data: _containers.RepeatedScalarFieldContainer[bool]
    string_data: _containers.RepeatedScalarFieldContainer[str]
    int_data: _containers.RepeatedScalarFieldContainer[int]
    long_data: _containers.RepeatedScalarFieldContainer[int]
    bytes_data: _containers.RepeatedScalarFieldContainer[bytes]
    id: int
    def __init__(self, datatype: _Optional[_Union[DataType, str]] = ..., float_data: _Optional[_Iterable[float]] = ..., double_data: _Optional[_Iterable[float]] = ..., bool_data: _Optional[_Iterable[bool]] = ..., string_data: _Optional[_Iterable[str]] = ..., int_data: _Optional[_Iterable[int]] = ..., long_data: _Optional[_Iterable[int]] = ..., bytes_data: _Optional[_Iterable[bytes]] = ..., id: _Optional[int] = ...) -> None: ...

class AttrValue(_message.Message):
    __slots__ = ("dataType", "subType", "int32Value", "int64Value", "floatValue", "doubleValue", "stringValue", "boolValue", "regularizerValue", "tensorValue", "variableFormatValue", "initMethodValue", "bigDLModuleValue", "nameAttrListValue", "arrayValue", "dataFormatValue", "customValue", "shape")
    class ArrayValue(_message.Message):
        __slots__ = ("size", "datatype", "i32", "i64", "flt", "dbl", "str", "boolean", "regularizer", "tensor", "variableFormat", "initMethod", "bigDLModule", "nameAttrList", "dataFormat", "custom", "shape")
        SIZE_FIELD_NUMBER: _ClassVar[int]
        DATATYPE_FIELD_NUMBER: _ClassVar[int]
        I32_FIELD_NUMBER: _ClassVar[int]
        I64_FIELD_NUMBER: _ClassVar[int]
        FLT_FIELD_NUMBER: _ClassVar[int]
        DBL_FIELD_NUMBER: _ClassVar[int]
        STR_FIELD_NUMBER: _ClassVar[int]
        BOOLEAN_FIELD_NUMBER: _ClassVar[int]
        REGULARIZER_FIELD_NUMBER: _ClassVar[int]
        TENSOR_FIELD_NUMBER: _ClassVar[int]
        VARIABLEFORMAT_FIELD_NUMBER: _ClassVar[int]
        INITMETHOD_FIELD_NUMBER: _ClassVar[int]
        BIGDLMODULE_FIELD_NUMBER: _ClassVar[int]
        NAMEATTRLIST_FIELD_NUMBER: _ClassVar[int]
        DATAFORMAT_FIELD_NUMBER: _ClassVar[int]
        CUSTOM_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        size: int
        datatype: DataType
        i32: _containers.RepeatedScalarFieldContainer[int]
        i64: _containers.RepeatedScalarFieldContainer[int]
        flt: _containers.RepeatedScalarFieldContainer[float]
        dbl: _containers.RepeatedScalarFieldContainer[float]
        str: _containers.RepeatedScalarFieldContainer[str]
        boolean: _containers.RepeatedScalarFieldContainer[bool]
        regularizer: _containers.RepeatedCompositeFieldContainer[Regularizer]
        tensor: _containers.RepeatedCompositeFieldContainer[BigDLTensor]
        variableFormat: _containers.RepeatedScalarFieldContainer[VarFormat]
        initMethod: _containers.RepeatedCompositeFieldContainer[InitMethod]
        bigDLModule: _containers.RepeatedCompositeFieldContainer[BigDLModule]
        nameAttrList: _containers.RepeatedCompositeFieldContainer[NameAttrList]
        dataFormat: _containers.RepeatedScalarFieldContainer[InputDataFormat]
        custom: _containers.RepeatedCompositeFieldContainer[_any_pb2.Any]
        shape: _containers.RepeatedCompositeFieldContainer[Shape]
        def __init__(self, size: _Optional[int] = ..., datatype: _Optional[_Union[DataType, str]] = ..., i32: _Optional[_Iterable[int]] = ..., i64: _Optional[_Iterable[int]] = ..., flt: _Optional[_Iterable[float]] = ..., dbl: _Optional[_Iterable[float]] = ..., str: _Optional[_Iterable[str]] = ..., boolean: _Optional[_Iterable[bool]] = ..., regularizer: _Optional[_Iterable[_Union[Regularizer, _Mapping]]] = ..., tensor: _Optional[_Iterable[_Union[BigDLTensor, _Mapping]]] = ..., variableFormat: _Optional[_Iterable[_Union[VarFormat, str]]] = ..., initMethod: _Optional[_Iterable[_Union[InitMethod, _Mapping]]] = ..., bigDLModule: _Optional[_Iterable[_Union[BigDLModule, _Mapping]]] = ..., nameAttrList: _Optional[_Iterable[_Union[NameAttrList, _Mapping]]] = ..., dataFormat: _Optional[_Iterable[_Union[InputDataFormat, str]]] = ..., custom: _Optional[_Iterable[_Union[_any_pb2.Any, _Mapping]]] = ..., shape: _Optional[_Iterable[_Union[Shape, _Mapping]]] = ...) -> None: ...
    DATATYPE_FIELD_NUMBER: _ClassVar[int]
    SUBTYPE_FIELD_NUMBER: _ClassVar[int]
    INT32VALUE_FIELD_NUMBER: _ClassVar[int]
    INT64VALUE_FIELD_NUMBER: _ClassVar[int]
    FLOATVALUE_FIELD_NUMBER: _ClassVar[int]
    DOUBLEVALUE_FIELD_NUMBER: _ClassVar[int]
    STRINGVALUE_FIELD_NUMBER: _ClassVar[int]
    BOOLVALUE_FIELD_NUMBER: _ClassVar[int]
    REGULARIZERVALUE_FIELD_NUMBER: _ClassVar[int]
    TENSORVALUE_FIELD_NUMBER: _ClassVar[int]
    VARIABLEFORMATVALUE_FIELD_NUMBER: _ClassVar[int]
    INITMETHODVALUE_FIELD_NUMBER: _ClassVar[int]
    BIGDLMODULEVALUE_FIELD_NUMBER: _ClassVar[int]
    NAMEATTRLISTVALUE_FIELD_NUMBER: _ClassVar[int]
    ARRAYVALUE_FIELD_NUMBER: _ClassVar[int]
    DATAFORMATVALUE_FIELD_NUMBER: _ClassVar[int]
    CUSTOMVALUE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    dataType: DataType
    subType: str
    int32Value: int
    int64Value: int
    floatValue: float
    doubleValue: float
    stringValue: str
    boolValue: bool
    regularizerValue: Regularizer
    tensorValue: BigDLTensor
    variableFormatValue: VarFormat
    initMethodValue: InitMethod
    bigDLModuleValue: BigDLModule
    nameAttrListValue: NameAttrList
    arrayValue: AttrValue.ArrayValue
    dataFormatValue: InputDataFormat
    customValue: _any_pb2.Any
    shape: Shape
    def __init__(self, dataType: _Optional[_Union[DataType, str]] = ..., subType: _Optional[str] = ..., int32Value: _Optional[int] = ..., int64Value: _Optional[int] = ..., floatValue: _Optional[float] = ..., doubleValue: _Optional[float] = ..., stringValue: _Optional[str] = ..., boolValue: _Optional[bool] = ..., regularizerValue: _Optional[_Union[Regularizer, _Mapping]] = ..., tensorValue: _Optional[_Union[BigDLTensor, _Mapping]] = ..., variableFormatValue: _Optional[_Union[VarFormat, str]] = ..., initMethodValue: _Optional[_Union[InitMethod, _Mapping]] = ..., bigDLModuleValue: _Optional[_Union[BigDLModule, _Mapping]] = ..., nameAttrListValue: _Optional[_Union[NameAttrList, _Mapping]] = ..., arrayValue: _Optional[_Union[AttrValue.ArrayValue, _Mapping]] = ..., dataFormatValue: _Optional[_Union[InputDataFormat, str]] = ..., customValue: _Optional[_Union[_any_pb2.Any, _Mapping]] = ..., shape: _Optional[_Union[Shape, _Mapping]] = ...) -> None: ...

class NameAttrList(_message.Message):
    __slots__ = ("name", "attr")
    class AttrEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: AttrValue
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[AttrValue, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    ATTR_FIELD_NUMBER: _ClassVar[int]
    name: str
    attr: _containers.MessageMap[str, AttrValue]
    def __init__(self, name: _Optional[str] = ..., attr: _Optional[_Mapping[str, AttrValue]] = ...) -> None: ...

class Shape(_message.Message):
    __slots__ = ("shapeType", "ssize", "shapeValue", "shape")
    class ShapeType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SINGLE: _ClassVar[Shape.ShapeType]
        MULTI: _ClassVar[Shape.ShapeType]
    SINGLE: Shape.ShapeType
    MULTI: Shape.ShapeType
    SHAPETYPE_FIELD_NUMBER: _ClassVar[int]
    SSIZE_FIELD_NUMBER: _ClassVar[int]
    SHAPEVALUE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    shapeType: Shape.ShapeType
    ssize: int
    shapeValue: _containers.RepeatedScalarFieldContainer[int]
    shape: _containers.RepeatedCompositeFieldContainer[Shape]
    def __init__(self, shapeType: _Optional[_Union[Shape.ShapeType, str]] = ..., ssize: _Optional[int] = ..., shapeValue: _Optional[_Iterable[int]] = ..., shape: _Optional[_Iterable[_Union[Shape, _Mapping]]] = ...) -> None: ...

class InitMethod(_message.Message):
    __slots__ = ("methodType", "data")
    METHODTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    methodType: InitMethodType
    data: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, methodType: _Optional[_Union[InitMethodType, str]] = ..., data: _Optional[_Iterable[float]] = ...) -> None: ...

class Regularizer(_message.Message):
    __slots__ = ("regularizerType", "regularData")
    REGULARIZERTYPE_FIELD_NUMBER: _ClassVar[int]
    REGULARDATA_FIELD_NUMBER: _ClassVar[int]
    regularizerType: RegularizerType
    regularData: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, regularizerType: _Optional[_Union[RegularizerType, str]] = ..., regularData: _Optional[_Iterable[float]] = ...) -> None: ...
