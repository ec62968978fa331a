"""The root attribute `global_storage`, where a single-file model keeps all its values."""

from collections.abc import Iterator

from modelyard.domain.description import Encoding, Placement
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values, wire
from modelyard.formats.base import MAX_TENSORS, File
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl.tensors import DTYPES, Quantization, Storage

NAME = b"global_storage"

ATTR = pb.BigDLModule.ATTR_FIELD_NUMBER
MAP_KEY, MAP_VALUE = 1, 2
NAME_LIST = pb.AttrValue.NAMEATTRLISTVALUE_FIELD_NUMBER
ENTRY = pb.NameAttrList.ATTR_FIELD_NUMBER
TENSOR = pb.AttrValue.TENSORVALUE_FIELD_NUMBER
STORAGE = pb.BigDLTensor.STORAGE_FIELD_NUMBER

_S = pb.TensorStorage
_FLOATS, _INTS, _BYTES = (
    _S.FLOAT_DATA_FIELD_NUMBER,
    _S.INT_DATA_FIELD_NUMBER,
    _S.BYTES_DATA_FIELD_NUMBER,
)
PAYLOADS: dict[str, tuple[int, Encoding]] = {
    "float32": (_FLOATS, "little"),
    "float64": (_S.DOUBLE_DATA_FIELD_NUMBER, "little"),
    "bool": (_S.BOOL_DATA_FIELD_NUMBER, "varint"),
    "int32": (_INTS, "varint"),
    "int16": (_INTS, "varint"),
    "char": (_INTS, "varint"),
    "int64": (_S.LONG_DATA_FIELD_NUMBER, "varint"),
    "string": (_S.STRING_DATA_FIELD_NUMBER, "fields"),
    "bytes": (_BYTES, "fields"),
}


def split(file: File) -> tuple[pb.BigDLModule, dict[int, Storage] | None]:
    """The root module without its values, and its storages if the file has them."""
    wire.check_message_size(file.data)
    scanner = wire.Scanner(file.data)
    storages: dict[int, Storage] | None = None
    structure: list[bytes | memoryview] = []
    kept = position = 0
    for number, kind, start, end in scanner.fields(0, len(file.data)):
        if number == ATTR and kind == wire.LENGTH:
            keys = scanner.messages(MAP_KEY, start, end)
            if any(file.data[first:last] == NAME for first, last in keys):
                structure.append(file.data[kept:position])
                kept = end
                storages = _read_storages(file, scanner, start, end)
        position = end
        wire.check_structure_size(position - kept)
    return wire.parse(pb.BigDLModule, [*structure, file.data[kept:]]), storages


def _read_storages(file: File, scanner: wire.Scanner, start: int, end: int) -> dict[int, Storage]:
    def descend(path: tuple[int, ...], start: int, end: int) -> Iterator[tuple[int, int]]:
        for span in scanner.messages(path[0], start, end):
            yield from descend(path[1:], *span) if path[1:] else (span,)

    storages: dict[int, Storage] = {}
    for span in descend((MAP_VALUE, NAME_LIST, ENTRY, MAP_VALUE, TENSOR, STORAGE), start, end):
        add_storage(storages, _read_storage(file, scanner, *span))
    return storages


def add_storage(storages: dict[int, Storage], storage: Storage) -> None:
    if storages.setdefault(storage.id, storage) is not storage:
        raise InvalidModel(f"two storages have the id {storage.id}")
    if len(storages) > MAX_TENSORS:
        raise InvalidModel(f"it has more than {MAX_TENSORS:,} storages")


def _read_storage(file: File, scanner: wire.Scanner, position: int, end: int) -> Storage:
    runs, rest = scanner.runs(position, end, range(_FLOATS, _BYTES + 1))
    header = wire.parse(pb.TensorStorage, rest)
    storage_id, datatype = header.id, header.datatype

    def payload(dtype: str, number: int, encoding: Encoding) -> Storage:
        run = runs.get(number) or wire.Run()
        start = run.first_tag if encoding == "fields" else run.start
        data = file.data[start : run.end]
        if encoding == "fields":
            size = run.count
        elif run.count > 1:
            raise InvalidModel("a storage's values are not in one packed field")
        elif encoding == "varint":
            size = values.count_varints(data)
        else:
            size, rest = divmod(len(data), dtypes.numpy(dtype).itemsize)
            if rest:
                raise InvalidModel(f"storage {storage_id} ends in the middle of a value")
        return Storage(
            storage_id, dtype, size, Placement(file.path, start, run.end, encoding), data
        )

    if datatype not in DTYPES:
        raise InvalidModel(
            f"storage {storage_id} has data type {datatype}, which is no element type"
        )
    dtype = DTYPES[datatype]
    if not dtypes.is_float(dtype) or _BYTES not in runs:
        return payload(dtype, *PAYLOADS[dtype])
    storage = payload("int8", _BYTES, "little")
    numbers = payload("int32", _INTS, "varint").values[:100].tolist()
    if not numbers or len(numbers) != numbers[0] + 2 or numbers[-1] not in range(4):
        raise InvalidModel(f"quantized storage {storage_id} has no valid descriptor")
    statistics = payload(dtype, *PAYLOADS[dtype])
    storage.quantization = Quantization(statistics, numbers[-1], tuple(numbers[1:-1]))
    return storage
