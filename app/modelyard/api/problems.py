"""The one place where errors become HTTP answers: RFC 9457 problem details."""

import json
import logging
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any, cast

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from modelyard import errors

log = logging.getLogger(__name__)

Dialect = Callable[[errors.ModelyardError], tuple[Mapping[str, str], Mapping[str, Any]]]

MEDIA_TYPE = "application/problem+json"

STATUSES: dict[type[errors.ModelyardError], int] = {
    errors.InvalidRequest: 400,
    errors.DigestMismatch: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Stalled: 408,
    errors.Conflict: 409,
    errors.GateFailed: 409,
    errors.SeveralFiles: 409,
    errors.PreconditionFailed: 412,
    errors.TooLarge: 413,
    errors.RangeNotSatisfiable: 416,
    errors.InvalidModel: 422,
    errors.Unsupported: 422,
    errors.TooManyRequests: 429,
    errors.ModelyardError: 500,
    errors.DamagedData: 500,
    errors.Unavailable: 503,
    errors.CatalogMismatch: 503,
    errors.InvalidSetup: 503,
    errors.StorageFull: 507,
    errors.QuotaExceeded: 507,
}


class Problem(BaseModel):
    """An error. Programs should go by `code`; some codes bring further fields."""

    model_config = ConfigDict(extra="allow")

    title: str
    status: int
    code: str
    detail: str


RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "An error",
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
    for status in ("4XX", "5XX")
}


def install(app: FastAPI) -> None:
    for kind in (errors.ModelyardError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, answer)
    app.add_exception_handler(Exception, answer)


async def answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = {404: "not_found", 405: "method_not_allowed", 408: "stalled", 413: "too_large"}
        detail = f"{request.method} {request.url.path}: {error.detail}"
        if (error.status_code, request.method) == (405, "PUT"):
            detail += "; to push with curl -T, add -X POST"
        return _problem(
            error.status_code, code.get(error.status_code, "invalid_request"), detail, error.headers
        )
    known = translate(error)
    status = STATUSES[type(known)]
    if status >= 500 and known is error:
        log.error("%s (%r)", known, known.__cause__)
    if page := request.scope["state"].get("error_page"):
        return cast(Response, page(request, known, status))
    dialect: Dialect | None = request.scope["state"].get("dialect")
    headers, fields = dialect(known) if dialect else ({}, {})
    return _problem(
        status, known.code, known.detail, {**_headers(known), **headers}, {**known.facts, **fields}
    )


def speaking(dialect: Dialect) -> Any:
    """A dependency for routes whose clients look for other headers and fields in an error."""

    async def choose(request: Request) -> None:
        request.scope["state"]["dialect"] = dialect

    return Depends(choose)


def translate(error: Exception) -> errors.ModelyardError:
    match error:
        case errors.ModelyardError():
            return error
        case RequestValidationError():
            first = [
                {"location": list(map(str, e["loc"])), "type": e["type"], "message": e["msg"]}
                for e in error.errors()[:5]
            ]
            causes = (f"{'.'.join(each['location'])}: {each['message']}" for each in first)
            return errors.InvalidRequest("; ".join(causes), errors=first)
        case ClientDisconnect():
            return errors.InvalidRequest("the connection closed before the body was complete")
    return errors.ModelyardError("the server failed; its log has the cause")


def _headers(error: errors.ModelyardError) -> dict[str, str]:
    match error:
        case errors.Unauthenticated():
            return {"WWW-Authenticate": "Bearer"}
        case errors.Unavailable() | errors.TooManyRequests():
            return {"Retry-After": "5"}
        case errors.RangeNotSatisfiable():
            return {"Content-Range": f"bytes */{error.facts['size']}"}
    return {}


def _problem(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None,
    facts: Mapping[str, Any] | None = None,
) -> Response:
    title = HTTPStatus(status).phrase
    body = {"title": title, "status": status, "code": code, "detail": detail, **(facts or {})}
    text = json.dumps(body, ensure_ascii=False, default=to_jsonable_python)
    # What a caller sent may be quoted, and need not be valid Unicode.
    return Response(text.encode(errors="replace"), status, headers, MEDIA_TYPE)
