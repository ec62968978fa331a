"""Outgoing HTTP, through the machine's proxies and with its certificate authorities."""

import os
import ssl
import threading
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3 import exceptions

from modelyard import __version__
from modelyard.errors import InvalidSetup, Unavailable

CONNECT_SECONDS = 10
SEND_SECONDS = 120
"""How long one piece of a large body may take to leave."""

_PIECE = 256 << 10
_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class NoAnswer(Unavailable):
    sent = True
    """Whether the request may have arrived."""
    lasting = False
    """Whether the setup is at fault, so that another try would fail too."""


class Network:
    """Keeps connections open. It follows no redirect, and repeats no request."""

    def __init__(self, connections: int = 1, read_seconds: float = 10) -> None:
        """`read_seconds` limits the wait for more of an answer, not the whole of it."""
        self._connections, self._read_seconds = connections, read_seconds
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        for pool in self._pools.values():
            pool.clear()

    def request(
        self,
        method: str,
        url: str,
        body: bytes | memoryview | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        """The answer, whatever its status. With `stream`, its body is left for the caller."""
        sent = {"User-Agent": f"modelyard/{__version__}", **(headers or {})}
        content: Any = body
        seconds = CONNECT_SECONDS
        if body is not None and len(body) > _PIECE:
            # urllib3 gives each write the time for connecting, so no write may be large.
            view, seconds = memoryview(body), SEND_SECONDS
            content = (view[start : start + _PIECE] for start in range(0, len(view), _PIECE))
            sent["Content-Length"] = str(len(view))
        origin = "the address"
        try:
            parts = urllib3.util.parse_url(url)
            origin = f"{parts.scheme}://{parts.netloc}"
            return self._pool(origin).request(
                method,
                url,
                body=content,
                headers=sent,
                timeout=urllib3.Timeout(connect=seconds, read=self._read_seconds),
                retries=False,
                redirect=False,
                preload_content=not stream,
            )
        except (exceptions.HTTPError, ValueError) as failure:
            raise _explain(origin, failure) from None

    def _pool(self, origin: str) -> urllib3.PoolManager:
        with self._lock:
            if origin not in self._pools:
                self._pools[origin] = _connect(origin, self._connections)
            return self._pools[origin]


def _connect(origin: str, connections: int) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": connections}
    if origin.startswith("https:"):
        options["ssl_context"] = tls_context()
    if not (proxy := _proxy_for(origin)):
        return urllib3.PoolManager(**options)
    if proxy.auth:
        auth = unquote(proxy.auth.encode(), "latin-1")  # As urllib3 encodes it, so bytes survive.
        options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=auth)
    if proxy.scheme == "https":
        options["proxy_ssl_context"] = tls_context()
    return urllib3.ProxyManager(f"{proxy.scheme}://{proxy.netloc}", **options)


def _proxy_for(origin: str) -> urllib3.util.Url | None:
    local = urllib3.util.parse_url(origin).host in ("localhost", "127.0.0.1", "[::1]")
    if local or not urllib.request.getproxies():
        return None
    from requests.utils import get_environ_proxies, select_proxy  # Slow to import.

    if not (text := select_proxy(origin, get_environ_proxies(origin))):
        return None
    try:
        proxy = urllib3.util.parse_url(text.strip() if "://" in text else f"http://{text.strip()}")
    except ValueError:
        proxy = urllib3.util.Url()
    if proxy.scheme not in ("http", "https") or not proxy.host or proxy.path not in (None, "/"):
        raise InvalidSetup(  # Without its text, which may hold a password.
            f"the proxy for {origin} must be written as http://user:password@host:port, "
            "with any '/', '?' or '#' of the password percent-encoded"
        )
    return proxy


def tls_context() -> ssl.SSLContext:
    """Trusts what the operating system does, and what the usual variables name."""
    import truststore

    context: ssl.SSLContext = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for variable in _CA_VARIABLES:
        if place := os.environ.get(variable):
            try:
                if variable == "SSL_CERT_DIR" or os.path.isdir(place):  # noqa: PTH112
                    context.load_verify_locations(capath=place)
                else:
                    context.load_verify_locations(cafile=place)
            except OSError:
                raise InvalidSetup(
                    f"{variable} names {place}, which is no readable PEM file"
                ) from None
    return context


def _explain(origin: str, failure: Exception) -> NoAnswer:
    through, lasting = "", isinstance(failure, ValueError)
    if isinstance(failure, exceptions.ProxyError):
        through, failure = " through the proxy", failure.original_error
    cause = str(failure.__cause__ or (failure.args or [failure])[-1])
    if any(isinstance(each, ssl.SSLCertVerificationError) for each in (failure, *failure.args)):
        cause, lasting = f"{cause}; to trust a private authority, set SSL_CERT_FILE", True
    # http.client tells of a proxy's refusal, such as a wrong password, in no other way.
    lasting |= cause.startswith("Tunnel connection failed: 4")
    if cause.startswith("Tunnel connection failed: 407"):
        cause += "; check the user and password in the proxy variable"
    error = NoAnswer(f"cannot reach {origin}{through}: {cause}")
    error.sent = not isinstance(failure, exceptions.ConnectTimeoutError)
    error.lasting = lasting
    return error
