"""How the Hub spells revisions, addresses, pages, warnings and errors."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from fastapi import Request, Response

from modelyard.domain.names import Ref, parse_ref
from modelyard.domain.paging import Page
from modelyard.errors import (
    Forbidden,
    GateFailed,
    InvalidRequest,
    ModelyardError,
    NotFound,
    Unauthenticated,
)

REPOSITORY = "/api/models/{namespace}/{name}"

_ERROR_CODES = {
    "version": "RevisionNotFound",
    "alias": "RevisionNotFound",
    "file": "EntryNotFound",
    "model": "RepoNotFound",
    "namespace": "RepoNotFound",
}
_HEADER_LENGTH = 1000  # Proxies refuse an answer whose headers pass a few kilobytes.


def translate(error: ModelyardError) -> tuple[Mapping[str, str], Mapping[str, Any]]:
    headers = {}
    if isinstance(error, NotFound) and (code := _ERROR_CODES.get(error.facts.get("missing", ""))):
        headers["X-Error-Code"] = code
    if commit := error.facts.get("version_id"):  # Lets the client remember that a file is absent.
        headers["X-Repo-Commit"] = commit
    if isinstance(error, Forbidden | NotFound):  # The answer to a HEAD has no body.
        headers["X-Error-Message"] = _header(error.detail)
    if isinstance(error, Unauthenticated):  # Any other text is reported as a missing repository.
        headers["X-Error-Message"] = "Invalid credentials in Authorization header"
    if isinstance(error, GateFailed):  # With `exist_ok`, the client takes a 409 for a success.
        headers["X-HF-Warning"] = _warning(error.detail)
    return headers, {"error": error.detail}


def warn(response: Response, text: str) -> None:
    """The client logs it."""
    response.headers.append("X-HF-Warning", _warning(text))


def _warning(text: str) -> str:
    """What stands before the semicolon is a topic, and the client shows each topic once."""
    return f"{hash(text)}; {_header(text)}"


def _header(text: str) -> str:
    return text.encode("unicode_escape").decode()[:_HEADER_LENGTH].strip()


def parse_revision(revision: str) -> Ref:
    name = revision.removeprefix("refs/heads/").removeprefix("refs/tags/")
    try:
        return parse_ref(name)
    except InvalidRequest as error:
        raise NotFound(error.detail, missing="version") from None


def url(request: Request, path: str) -> str:
    return f"{request.base_url}{path}"


def link_next(request: Request, response: Response, path: str, page: Page[Any]) -> None:
    if page.next_cursor:
        query = request.url.include_query_params(cursor=page.next_cursor).query
        response.headers["Link"] = f'<{url(request, path)}?{query}>; rel="next"'


def timestamp(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
