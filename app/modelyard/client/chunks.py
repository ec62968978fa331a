"""How chunks cross the network: packed where that saves time, and otherwise as they are."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from modelyard.client.held import WORTHWHILE_BYTES, Held
from modelyard.client.pace import Pace
from modelyard.client.transport import Transport
from modelyard.domain.sessions import Layout
from modelyard.errors import Conflict, DigestMismatch, NotFound
from modelyard.packing import header
from modelyard.packing.blocks import Block, Packing
from modelyard.packing.header import Data


@cache
def can_pack() -> bool:
    """Loads the codec, which is slow, and needs libraries that may be broken here."""
    try:
        import modelyard.packing.choice  # noqa: F401
    except ImportError:
        return False
    return True


class Sender:
    def __init__(
        self, http: Transport, blocks: Mapping[str, Block] | None = None, held: Held | None = None
    ) -> None:
        self._http, self._blocks, self._held = http, blocks or {}, held
        self._pace, self._server_unpacks = Pace(), True

    def send(self, session_path: str, digest: str, data: bytes) -> int:
        """Gives the number of bytes that crossed the network."""
        packs = self._server_unpacks and self._pace.should_pack() and can_pack()
        if packs and (packed := self._pack(digest, data)):
            try:
                return self._put(f"{session_path}/packed/{digest}", packed)
            except Conflict as error:
                found = header.split(packed, digest)
                base = found and found[0].base
                if error.facts.get("missing") != "base" or not (base and self._held):
                    raise
                self._held.forget(base)
                return len(packed) + self.send(session_path, digest, data)
            except NotFound as error:
                if "missing" in error.facts:
                    raise
                self._server_unpacks = False  # It is older than the route.
        return self._put(f"{session_path}/chunks/{digest}", data)

    def _pack(self, digest: str, data: bytes) -> bytes | None:
        from modelyard.packing import choice
        from modelyard.packing.codec import Base

        block, held = self._blocks.get(digest), self._held
        with self._pace.coding(len(data)):
            names = held.counterparts(digest, block) if held else []
            bases = [Base(name, found) for name in names if held and (found := held.read(name))]
            return choice.pack(digest, data, block, bases)

    def _put(self, path: str, body: bytes) -> int:
        start = time.monotonic()
        self._pace.note(start, self._http.send("PUT", path, body=body, repeatable=True), len(body))
        return len(body)


class Fetcher:
    def __init__(
        self, http: Transport, version_path: str, layout: Layout, held: Held | None = None
    ) -> None:
        self._http, self._path, self._sizes, self._held = http, version_path, layout.chunks, held
        self._pace = Pace()
        self.packing = Packing({}, {})
        if sum(layout.chunks.values()) > WORTHWHILE_BYTES and can_pack():
            with suppress(NotFound):  # The server may be older than the route.
                self.packing = http.call(Packing, "GET", f"{version_path}/packing")

    def read(self, digest: str) -> bytes:
        return bytes(self.fetch(digest)[0])

    def fetch(self, digest: str) -> tuple[Data, int]:
        """The chunk, and the number of bytes that crossed the network."""
        if self._held and (data := self._held.read(digest)):
            return data, 0
        if digest not in self.packing.blocks:
            data = self._http.send("GET", f"{self._path}/chunks/{digest}").data
            return data, len(data)
        repack = self._pace.should_pack()
        plain, moved = self._get(digest, self._choose_base(digest, repack), repack)
        if plain is None:  # The base is no longer what it was.
            plain, more = self._get(digest, None, repack)
            moved += more
        assert plain is not None
        return plain, moved

    def _choose_base(self, digest: str, repack: bool) -> str | None:
        if self._held is None:
            return None
        if (stored := self.packing.bases.get(digest)) in self._held:
            return stored  # This costs the server nothing.
        others = self._held.counterparts(digest, self.packing.blocks[digest]) if repack else []
        return next(iter(others), None)

    def _get(self, digest: str, base: str | None, repack: bool) -> tuple[Data | None, int]:
        from modelyard.packing import codec

        start, query = time.monotonic(), {"base": base, "repack": repack}
        response = self._http.send("GET", f"{self._path}/packed/{digest}", query)
        self._pace.note(start, response)
        data = response.data
        if response.headers.get("Content-Type") != header.MEDIA_TYPE:
            return data, len(data)
        try:
            found = header.split(data, digest)
            if found is None or found[0].size != self._sizes[digest]:
                raise ValueError("it is not the chunk that was asked for")
            with self._pace.coding(found[0].size):
                needs_base = bool(found[0].base and base)
                earlier = self._held.read(base) if needs_base and base and self._held else None
                if needs_base and earlier is None:
                    return None, len(data)
                return codec.unpack(*found, earlier), len(data)
        except ValueError as error:
            raise DigestMismatch(f"a packed chunk is not valid: {error}; pull again") from None
