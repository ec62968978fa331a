"""Requests, with the retries that are safe, and answers as records or exceptions."""

import json
import random
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import urllib3
from pydantic import TypeAdapter
from pydantic_core import to_json

from modelyard import __version__, errors
from modelyard.domain.paging import MAX_LIMIT, Page

T = TypeVar("T")

PARALLEL = 6

_PASSING_CODES = ("unavailable", "too_many_requests", "stalled", "digest_mismatch")
_TIMEOUT = urllib3.Timeout(connect=10, read=600)

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Transport:
    def __init__(self, url: str, token: str | None, attempts: int) -> None:
        self.url, self.token, self._attempts = url, token, attempts
        self.token_for: Callable[[str], str | None] = lambda path: self.token
        parts = urlsplit(url)
        proxy = urllib.request.getproxies().get(parts.scheme)
        local = parts.hostname in ("localhost", "127.0.0.1", "::1")
        options: dict[str, Any] = {"maxsize": PARALLEL, "timeout": _TIMEOUT, "retries": False}
        self._pool = urllib3.PoolManager(**options)
        if proxy and not local and not urllib.request.proxy_bypass(parts.netloc):
            self._pool = urllib3.ProxyManager(proxy, **options)

    def close(self) -> None:
        self._pool.clear()

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        repeatable: bool | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """`body` is bytes, or else goes as JSON. Unless told, only GET is repeated once sent."""
        sent = {"User-Agent": f"modelyard/{__version__}", **(headers or {})}
        if token := self.token_for(path):
            if not (token.isascii() and token.isprintable()):
                raise errors.Unauthenticated("the token has characters that no token has")
            sent["Authorization"] = f"Bearer {token}"
        given = {key: value for key, value in (query or {}).items() if value not in (None, "")}
        try:
            url = f"{self.url}/api/v1{quote(path)}?{urlencode(given, doseq=True)}".rstrip("?")
            if body is not None and not isinstance(body, bytes | memoryview):
                body, sent["Content-Type"] = to_json(body), "application/json"
        except ValueError as failure:
            raise errors.InvalidRequest("a value cannot be sent as UTF-8 text") from failure
        repeatable = method == "GET" if repeatable is None else repeatable

        attempt = 0
        while True:
            attempt += 1
            try:
                response = self._pool.request(method, url, body=body, headers=sent, redirect=False)
            except (urllib3.exceptions.HTTPError, ValueError) as failure:
                cause = failure.__cause__ or failure
                error: errors.ModelyardError = errors.Unavailable(
                    f"cannot reach {self.url}: {cause}"
                )
                unsent = isinstance(failure, urllib3.exceptions.ConnectTimeoutError)
                again = (repeatable or unsent) and not isinstance(
                    failure, ValueError | urllib3.exceptions.SSLError
                )
            else:
                if response.status < 300:
                    return response
                error = _error(response, self.url)
                again = response.status == 429 or (repeatable and error.code in _PASSING_CODES)
            if not again or attempt >= self._attempts:
                raise error
            time.sleep(min(10, 0.2 * 2 ** (attempt - 1)) * random.uniform(1, 1.5))

    def call(self, kind: type[T], method: str, path: str, *args: Any, **options: Any) -> T:
        return self.parse(kind, self.send(method, path, *args, **options).data)

    def parse(self, kind: type[T], data: bytes) -> T:
        try:
            parsed: T = _adapter(kind).validate_json(data, extra="ignore")
        except ValueError:
            raise errors.Unavailable(
                f"{self.url} does not answer as Modelyard {__version__} does"
            ) from None
        return parsed

    def items(self, kind: type[T], path: str, **query: Any) -> Iterator[T]:
        """A whole list, fetched a page at a time."""
        query["limit"] = query.get("limit") or 100
        while True:
            page = self.call(Page[kind], "GET", path, query)  # type: ignore[valid-type]
            yield from page.items
            if not page.next_cursor:
                return
            query |= {"cursor": page.next_cursor, "limit": MAX_LIMIT}


def _error(response: urllib3.BaseHTTPResponse, url: str) -> errors.ModelyardError:
    if response.headers.get("Content-Type") == "application/problem+json":
        return errors.from_problem(json.loads(response.data))
    status, moved = response.status, response.headers.get("Location")
    kind = (
        errors.Unavailable
        if status >= 500
        else errors.TooLarge
        if status == 413
        else errors.InvalidRequest
    )
    return kind(
        f"{url}, or a proxy before it, answered {status} {response.reason}"
        + (f" to {moved}" if moved else "")
    )
