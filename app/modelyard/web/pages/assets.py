"""Scripts, styles, and the API's reference, all served from here."""

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from modelyard.web.rendering import POLICY, render

router = APIRouter()

_files = StaticFiles(packages=[("modelyard.web", "static"), ("fastapi_offline", "static")])
# Of Netron's files only its build of dagre, which lays out graphs. static/drawing.js calls it.
_netron = StaticFiles(packages=[("netron", "")])


@router.get("/static/{edition}/{name}")
async def static_file(request: Request, name: str) -> Response:
    """Each edition of the files has addresses of its own, so that a browser never mixes two."""
    response = await (_netron if name == "dagre.js" else _files).get_response(name, request.scope)
    response.headers["Cache-Control"] = "max-age=86400"
    return response


@router.get("/docs")
def reference_page(request: Request) -> Response:
    response = render(request, "reference", None)
    # Swagger UI's style sheet holds its icons.
    response.headers["Content-Security-Policy"] = POLICY.replace("img-src", "img-src data:")
    return response
