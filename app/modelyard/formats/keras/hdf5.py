"""Lists an HDF5 file. The HDF5 library is C, and so runs with limits."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from modelyard.errors import InvalidModel
from modelyard.formats.limited import Parser
from modelyard.formats.naming import printable
from modelyard.formats.regions import Region

SIGNATURE = b"\x89HDF\r\n\x1a\n"

_END_OF_FILE = {0: 40, 1: 44, 2: 28, 3: 28}  # Where each version of the header has that address.
_parser = Parser("the HDF5 reader", Path(__file__).with_name("hdf5_process.py"))


class DataSet(NamedTuple):
    dtype: str | None
    big_endian: bool
    shape: list[int]
    start: int | None = None
    """Null unless its values lie in one piece."""
    digest: str | None = None
    """Of the values, if they do not."""


class Outline(NamedTuple):
    groups: dict[str, dict[str, Any]]
    """The attributes of each, by path."""
    data_sets: dict[str, DataSet]
    external: bool
    """Whether it links to other files."""


def read_outline(region: Region, is_named: bool) -> Outline | None:
    """None if Keras did not write it. One that an archive or index names is taken to be Keras's."""
    if find_spec("h5py") is None:
        raise ImportError("reading Keras files needs h5py")
    head = bytes(region.part(0, 64).data)
    if (at := _END_OF_FILE.get(head[8])) and head[13 if head[8] < 2 else 9] == 8:
        region.part(0, int.from_bytes(head[at : at + 8], "little"))
    answers = _parser.ask(b"named" if is_named else b"", 1, region.data)
    found: Any = json.loads(answers[0]) if answers else {"error": "it crashed or ran out of time"}
    if found is None:
        return None
    if "error" in found:
        raise InvalidModel(f"the HDF5 library cannot read it: {printable(found['error'])}")
    data_sets = {path: DataSet(**each) for path, each in found["data_sets"].items()}
    return Outline(found["groups"], data_sets, found["external"])
