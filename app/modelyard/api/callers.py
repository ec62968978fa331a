"""Who sent a request: a program with a token, or a browser with a cookie."""

import hmac

from fastapi import Request

from modelyard.domain.access import Actor
from modelyard.errors import Forbidden
from modelyard.services.access import sign_ins, tokens

COOKIE = "modelyard"


def address(request: Request) -> str:
    return request.client.host if request.client else ""


def csrf_token(secret: str) -> str:
    """What a page knows and another site cannot: it comes from a cookie of ours."""
    return tokens.hash_secret(f"csrf {secret}")


def check_csrf(secret: str, given: str) -> None:
    if not (secret and hmac.compare_digest(csrf_token(secret).encode(), given.encode())):
        raise Forbidden("this form is from another site or an earlier sign-in; reload the page")


def identify(request: Request, token: str | None) -> Actor:
    ctx = request.app.state.context
    if token is None and (secret := request.cookies.get(COOKIE)):
        if request.method not in ("GET", "HEAD"):
            check_csrf(secret, request.headers.get("x-csrf-token", ""))
        actor = sign_ins.authenticate(ctx, secret)
    else:
        actor = tokens.verify(ctx, token, address(request))
    request.state.caller = actor
    return actor
