"""What a page's scripts ask about the browser's sign-in."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from modelyard.api import callers
from modelyard.errors import Unauthenticated
from modelyard.web.rendering import HEADERS

router = APIRouter()


@router.get("/session")
def session(request: Request) -> Response:
    """No other site can read the answer, so it may hold the token that a change needs."""
    found: dict[str, str | None] = {"user": None, "csrf": None}
    if secret := request.cookies.get(callers.COOKIE):
        with suppress(Unauthenticated):
            found = {
                "user": callers.identify(request, None).name,
                "csrf": callers.csrf_token(secret),
            }
    return JSONResponse(found, headers=HEADERS)
