"""Requests, with the retries that are safe, and answers as records or exceptions."""

import inspect
import json
import random
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import urllib3
from pydantic import TypeAdapter
from pydantic_core import to_json

from modelyard import __version__, errors
from modelyard.domain.paging import MAX_LIMIT, Page
from modelyard.network import Network, NoAnswer

T = TypeVar("T")

PARALLEL = 6
LOGIN_PATH = "/auth/oidc"

_PASSING_CODES = ("unavailable", "too_many_requests", "stalled", "digest_mismatch")
_READ_SECONDS = 600  # The server may be at work on a large model before it answers.

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
# A newer server sends new fields, also in records that refuse them as input. Before 2.12, pydantic
# cannot be told to overlook those.
_CAN_OVERLOOK = "extra" in inspect.signature(TypeAdapter.validate_json).parameters
_LENIENT: dict[str, Any] = {"extra": "ignore"} if _CAN_OVERLOOK else {}


class Transport:
    def __init__(self, url: str, token: str | None, attempts: int) -> None:
        self.url, self.token, self._attempts = url, token, attempts
        self.token_for: Callable[[str], str | None] = lambda path: self.token
        self.network = Network(PARALLEL, _READ_SECONDS)

    def close(self) -> None:
        self.network.close()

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
        sent = dict(headers or {})
        scope = (query or {}).get("namespace") or (query or {}).get("model")
        if token := self.token_for(f"/namespaces/{scope}" if isinstance(scope, str) else path):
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
            pause = min(10, 0.2 * 2 ** (attempt - 1))
            try:
                response = self.network.request(method, url, body, sent)
            except NoAnswer as failure:
                error: errors.ModelyardError = failure
                again = (repeatable or not failure.sent) and not failure.lasting
            else:
                if response.status < 300:
                    return response
                error = _error(response, self.url)
                if response.status == 401 and not token and path != LOGIN_PATH:
                    error.facts["missing"] = "token"
                again = response.status == 429 or (repeatable and error.code in _PASSING_CODES)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, min(30, int(asked)))
            if not again or attempt >= self._attempts:
                raise error
            time.sleep(pause * random.uniform(1, 1.5))

    def call(self, kind: type[T], method: str, path: str, *args: Any, **options: Any) -> T:
        return self.parse(kind, self.send(method, path, *args, **options).data)

    def parse(self, kind: type[T], data: bytes) -> T:
        try:
            parsed: T = _adapter(kind).validate_json(data, **_LENIENT)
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
    if status == 407:
        return errors.Unauthenticated("the proxy answered 407; check its user and password")
    kind = (
        errors.Unavailable
        if status >= 500 or status == 408
        else errors.TooLarge
        if status == 413
        else errors.InvalidRequest
    )
    return kind(
        f"{url}, or a proxy before it, answered {status} {response.reason}"
        + (f" to {moved}" if moved else "")
    )
