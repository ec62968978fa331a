"""What all JSON objects in a store have in common, and the marker that names the store."""

import re
from typing import Self

from blake3 import blake3
from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json

from modelyard.errors import DamagedData, InvalidSetup
from modelyard.store import keys
from modelyard.store.blobs import BlobStore

FORMAT = 2
_CHECKSUM = re.compile(rb',"checksum":"(.{32})"\}', re.DOTALL)
_CHECKSUM_BYTES = 47


class Record(BaseModel):
    """A reader passes over the fields that it does not know, so a field can be added freely."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT

    def dump(self) -> bytes:
        """The last field is a checksum of the bytes before it."""
        fields = self.model_dump_json().encode().removesuffix(b"}")
        return b'%s,"checksum":"%s"}' % (fields, _checksum(fields))

    @classmethod
    def parse(cls, key: str, data: bytes | None) -> Self:
        if data is None:
            raise DamagedData(f"{key} in the store is missing", fault="missing")
        try:
            stated = _CHECKSUM.fullmatch(data[-_CHECKSUM_BYTES:])  # The first release wrote none.
            if stated and stated[1] != _checksum(data[:-_CHECKSUM_BYTES]):
                raise ValueError
            fields = from_json(data)
            if fields["format"] > FORMAT:
                raise InvalidSetup(f"{key} was written by a newer Modelyard; upgrade this server")
            return cls.model_validate(fields)
        except (ValueError, TypeError, KeyError):
            raise DamagedData(f"{key} in the store is damaged", fault="damaged") from None


def _checksum(data: bytes) -> bytes:
    return blake3(data).hexdigest(16).encode()


class Marker(Record):
    store: str
    """A random id, which the store's catalog has too."""
    catalog: str | None = None
    """The id of the catalog that made this marker, as it was before it had a store."""


def read_marker(store: BlobStore) -> Marker | None:
    data = store.get(keys.MARKER)
    return None if data is None else Marker.parse(keys.MARKER, data)


def create_marker(store: BlobStore, marker: Marker) -> Marker | None:
    """The marker that the store has afterwards, which is another if one was there."""
    return marker if store.create(keys.MARKER, marker.dump()) else read_marker(store)


def upgrade_marker(store: BlobStore, marker: Marker) -> None:
    """Before anything newer is written, so that an older server refuses the whole store."""
    if marker.format < FORMAT:
        store.put(keys.MARKER, [marker.model_copy(update={"format": FORMAT}).dump()])
