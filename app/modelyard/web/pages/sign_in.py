import secrets
from collections.abc import Callable
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from modelyard.api import callers
from modelyard.api.dependencies import Caller, Ctx
from modelyard.errors import Unauthenticated
from modelyard.runtime.context import Context
from modelyard.services.access import sign_ins, sso
from modelyard.web.rendering import redirect, render, root

router = APIRouter()

_FORM_COOKIE, _FLOW_COOKIE = "modelyard_form", "modelyard_flow"

Field = Annotated[str, Form()]


def _set_cookie(request: Request, response: Response, name: str, value: str, age: float) -> None:
    secure, path = request.url.scheme == "https", root(request) or "/"
    response.set_cookie(
        name, value, int(age), path=path, secure=secure, httponly=True, samesite="lax"
    )


def _form(ctx: Context, request: Request, next: str, error: str = "") -> Response:
    secret = request.cookies.get(_FORM_COOKIE) or secrets.token_urlsafe(32)
    shown = {"csrf": callers.csrf_token(secret), "sso": bool(ctx.settings.oidc_issuer)}
    response = render(
        request, "sign_in", None, 401 if error else 200, next=next, error=error, **shown
    )
    _set_cookie(request, response, _FORM_COOKIE, secret, 86_400)
    return response


def _enter(ctx: Context, request: Request, next: str, sign_in: Callable[[], str]) -> Response:
    try:
        secret = sign_in()
    except Unauthenticated as error:
        return _form(ctx, request, next, error.detail)
    # With two slashes in front, it would name another host.
    response = redirect(request, "/" + next.lstrip("/\\"))
    _set_cookie(request, response, callers.COOKIE, secret, ctx.settings.sign_in_hours * 3600)
    return response


@router.get("/sign-in")
def sign_in_page(ctx: Ctx, request: Request, next: str = "", code: str = "") -> Response:
    if code:
        return _enter(ctx, request, next, lambda: sign_ins.with_link(ctx, code))
    return _form(ctx, request, next)


@router.post("/sign-in")
def sign_in(
    ctx: Ctx, request: Request, token: Field, csrf: Field = "", next: Field = ""
) -> Response:
    callers.check_csrf(request.cookies.get(_FORM_COOKIE, ""), csrf)
    address = callers.address(request)
    return _enter(ctx, request, next, lambda: sign_ins.with_token(ctx, token.strip(), address))


@router.get("/sign-in/provider")
def go_to_provider(ctx: Ctx, request: Request, next: str = "") -> Response:
    secret, callback = secrets.token_hex(32), str(request.url_for("return_from_provider"))
    response = RedirectResponse(sso.start(ctx, secret, callback), 303)
    _set_cookie(request, response, _FLOW_COOKIE, f"{secret}.{quote(next, safe='')}", 600)
    return response


@router.get("/sign-in/callback")
def return_from_provider(
    ctx: Ctx, request: Request, state: str = "", code: str = "", error: str = ""
) -> Response:
    secret, _, next = request.cookies.get(_FLOW_COOKIE, "").partition(".")
    if error:
        return _form(ctx, request, unquote(next), f"the identity provider refused: {error[:100]}")
    flow = secret, str(request.url_for("return_from_provider")), state, code
    response = _enter(ctx, request, unquote(next), lambda: sso.finish(ctx, *flow))
    _set_cookie(request, response, _FLOW_COOKIE, "", 0)
    return response


@router.post("/sign-out")
def sign_out(ctx: Ctx, actor: Caller, request: Request) -> Response:
    sign_ins.sign_out(ctx, request.cookies.get(callers.COOKIE, ""))
    response = Response(status_code=204)
    _set_cookie(request, response, callers.COOKIE, "", 0)
    return response
