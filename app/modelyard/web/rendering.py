"""Templates to responses. Everything is escaped, and the browser is told to load only our files."""

import zlib
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup

from modelyard.api import callers, problems
from modelyard.domain import display
from modelyard.domain.access import Actor, Role
from modelyard.domain.description import OPAQUE
from modelyard.domain.preconditions import revision
from modelyard.errors import ModelyardError, NotFound, Unauthenticated
from modelyard.formats.registry import FORMATS
from modelyard.web import markdown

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


def _time(time: datetime | None) -> Markup:
    tag = Markup('<time datetime="{}">{:%F %H:%M} UTC</time>')
    return tag.format(time.isoformat(timespec="seconds"), time) if time else Markup("–")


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
}
_templates.filters |= {
    "markdown": markdown.description,
    "revision": lambda seen: (
        seen if isinstance(seen, str) else "" if seen is None else revision(seen)
    ),
    "time": _time,
    "size": display.size,
    "shape": display.shape,
    "whole": lambda count: "–" if count is None else f"{count:,}",
    "number": lambda value: "–" if value is None else f"{value:.5g}",
}


def root(request: Request) -> str:
    return str(request.scope.get("root_path", ""))


def render(
    request: Request, template: str, actor: Actor | None, status: int = 200, /, **values: Any
) -> Response:
    def query(**changes: str | None) -> str:
        """This page's query string, with changes."""
        kept = [pair for pair in request.query_params.multi_items() if pair[0] not in changes]
        return f"?{urlencode([pair for pair in (*kept, *changes.items()) if pair[1]])}"

    usual = {"root": root(request), "actor": actor, "query": query, "asked": request.query_params}
    usual["static"] = f"{root(request)}/static/{_EDITION}"
    usual["origin"] = str(request.base_url).rstrip("/")
    usual["csrf"] = callers.csrf_token(request.cookies.get(callers.COOKIE, ""))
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
    actor, title = request.scope["state"].get("caller"), HTTPStatus(status).phrase
    return render(request, "error", actor, status, title=title, detail=error.detail)
