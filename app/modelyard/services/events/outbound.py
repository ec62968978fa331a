"""Requests to addresses that users choose, kept away from the server's own network."""

import http.client
import ipaddress
import socket
import ssl
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from urllib.parse import SplitResult, urlsplit

from modelyard.errors import InvalidRequest

TIMEOUT_SECONDS = 10

Networks = Sequence[ipaddress.IPv4Network | ipaddress.IPv6Network]

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")


def is_allowed(text: str, allowed: Networks) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    special = (
        address.is_multicast or address.is_reserved or getattr(address, "is_site_local", False)
    )
    return (address.is_global and not special) or any(address in network for network in allowed)


def check_target(url: str, allowed: Networks) -> str:
    """Refuse early what `post` would refuse. Gives the host."""
    parts = _parse(url)
    with suppress(OSError):  # The name may not be set up yet.
        _addresses(parts, allowed)
    return parts.hostname or ""


def post(url: str, body: bytes, headers: Mapping[str, str], allowed: Networks) -> int:
    """The status of the answer. It uses no proxy, follows no redirect, and reads no body."""
    parts = _parse(url)
    stream = _connect(_addresses(parts, allowed))
    # A socket's timeout is for each read, and a receiver could send one byte at a time.
    with (
        stream,
        stream.dup() as handle,
        closing(http.client.HTTPConnection(parts.netloc)) as connection,
    ):
        deadline = threading.Timer(TIMEOUT_SECONDS, _hang_up, [handle])
        deadline.start()
        try:
            stream.settimeout(TIMEOUT_SECONDS)
            connection.sock = stream
            if parts.scheme == "https":
                context = ssl.create_default_context()
                connection.sock = context.wrap_socket(stream, server_hostname=parts.hostname)
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            connection.request("POST", target, body, {"Host": parts.netloc, **headers})
            return connection.getresponse().status
        finally:
            deadline.cancel()


def _parse(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and " " not in url and "@" not in parts.netloc
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return parts
    raise InvalidRequest(
        "a webhook's URL must be http(s)://host/path, in ASCII and without a password"
    )


def _addresses(parts: SplitResult, allowed: Networks) -> list[tuple[str, int]]:
    port = parts.port or (443 if parts.scheme == "https" else 80)
    found = [
        str(each[4][0])
        for each in socket.getaddrinfo(parts.hostname, port, type=socket.SOCK_STREAM)
    ]
    if not all(is_allowed(address, allowed) for address in found):
        raise InvalidRequest(
            f"{parts.hostname} is a private, loopback or link-local address; the operator can "
            "allow it in MODELYARD_WEBHOOK_NETWORKS"
        )
    return [(address, port) for address in found]


def _connect(addresses: list[tuple[str, int]]) -> socket.socket:
    """To an address that was checked, never to the name again: its answer may have changed."""
    *others, last = addresses[:3]
    for address in others:
        with suppress(OSError):
            return socket.create_connection(address, TIMEOUT_SECONDS / 3)
    return socket.create_connection(last, TIMEOUT_SECONDS)


def _hang_up(stream: socket.socket) -> None:
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)
