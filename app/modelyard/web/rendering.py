"""Templates to responses. Everything is escaped, and the browser is told to load only our files."""

import zlib
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from modelyard.api import problems
from modelyard.domain import display
from modelyard.domain.access import Actor, Role
from modelyard.domain.description import OPAQUE
from modelyard.domain.preconditions import revision
from modelyard.errors import ModelyardError, NotFound, Unauthenticated
from modelyard.formats.registry import FORMATS
from modelyard.web import markdown, wording
from modelyard.web.address import Address

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_EDITION = zlib.crc32(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).with_name("static").glob("*.*"))))
)


def _revision(seen: object) -> str:
    """Of a record, unless it is one already. Empty for what is not there yet."""
    return seen if isinstance(seen, str) else "" if seen is None else revision(seen)


def _may_push(actor: Actor) -> bool:
    """To any namespace. An admin's role is the same in all, so any name will do."""
    places = [*actor.memberships, actor.only_namespace or ""]
    return any(actor.has(Role.WRITER, namespace) for namespace in places)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__.rpartition(".")[0]),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.globals |= {
    "Role": Role,
    "display": display,
    "formats": [*FORMATS, OPAQUE],
    "may_push": _may_push,
}
_templates.filters |= {
    "markdown": markdown.description,
    "revision": _revision,
    "size": display.size,
    **{
        name: getattr(wording, name)
        for name in (
            *("counted", "details", "number", "percent", "rounded"),
            *("sentence", "shape", "summary", "time", "typed", "whole"),
        )
    },
}


def root(request: Request) -> str:
    return str(request.scope.get("root_path", ""))


def render(
    request: Request, template: str, actor: Actor | None, status: int = 200, /, **values: Any
) -> Response:
    usual = {
        "actor": actor,
        "root": root(request),
        "static": f"{root(request)}/static/{_EDITION}",
        "origin": str(request.base_url).rstrip("/"),
        "here": request.scope["path"].removeprefix(root(request)),
        "address": Address(request.query_params.multi_items()),
        "mistakes": {},
    }
    text = _templates.get_template(f"{template}.html").render(usual | values)
    return HTMLResponse(text.encode(errors="replace"), status, HEADERS)


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(root(request) + path, 303, HEADERS)


async def errors_as_pages(request: Request) -> None:
    request.scope["state"]["error_page"] = _error_page


async def missing(request: Request, error: Exception) -> Response:
    """Answers an address that no route has: with a page for a browser, and else as the API does."""
    path = request.scope["path"].removeprefix(root(request))
    if "text/html" in request.headers.get("accept", "") and not path.startswith("/api/"):
        return _error_page(request, NotFound("there is no page at this address"), 404)
    return await problems.answer(request, error)


def _error_page(request: Request, error: ModelyardError, status: int) -> Response:
    if isinstance(error, Unauthenticated):
        path = quote(request.scope["path"].removeprefix(f"{root(request)}/").lstrip("/"))
        here = f"/{path}?{request.url.query}".rstrip("?")
        return redirect(request, "/sign-in" + (f"?{urlencode({'next': here})}" if here[1:] else ""))
    actor = request.scope["state"].get("caller")
    return render(request, "error", actor, status, code=status, error=error, at=request.path_params)
