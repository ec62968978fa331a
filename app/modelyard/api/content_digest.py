"""The Content-Digest header of RFC 9530."""

import base64
import hashlib
import re

from modelyard.errors import DigestMismatch, InvalidRequest

_ALGORITHMS = {"sha-256": hashlib.sha256, "sha-512": hashlib.sha512}
_MEMBER = re.compile(r"\s*([A-Za-z0-9-]+)=:([A-Za-z0-9+/]*)=*:\s*(;.*)?")


def parse(header: str | None) -> dict[str, bytes]:
    """The digests that we can check. A header without any is refused, not passed over."""
    if header is None:
        return {}
    digests = {}
    for member in header.split(","):
        match = _MEMBER.fullmatch(member)
        if match and (algorithm := _ALGORITHMS.get(match[1].lower())):
            if len(match[2]) * 6 // 8 != algorithm().digest_size:
                raise InvalidRequest(f"the {match[1]} in Content-Digest is not a base64 digest")
            digests[match[1].lower()] = base64.b64decode(match[2] + "==")
    if not digests:
        raise InvalidRequest("write Content-Digest as sha-256=:BASE64: or sha-512=:BASE64:")
    return digests


class BodyDigests:
    def __init__(self, expected: dict[str, bytes]) -> None:
        self._running = [(_ALGORITHMS[name](), digest) for name, digest in expected.items()]

    def update(self, data: bytes) -> None:
        for hasher, _ in self._running:
            hasher.update(data)

    def verify(self) -> None:
        if any(hasher.digest() != digest for hasher, digest in self._running):
            raise DigestMismatch("the body does not match its Content-Digest; send it again")
