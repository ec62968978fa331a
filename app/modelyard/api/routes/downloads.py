from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import VERSION, Caller, Ctx, Hex, Name, Ref
from modelyard.api.sending import download_route, send, version_headers
from modelyard.domain.sessions import Layout
from modelyard.services.versions import downloads

router = APIRouter(tags=["Downloads"])


@download_route(router, VERSION + "/content")
def get_content(ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request) -> Response:
    """The model file, when the model is one file."""
    return send(ctx, request, downloads.content(ctx, actor, name, ref))


@download_route(router, VERSION + "/files/{path:path}")
def get_file(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, path: str, request: Request
) -> Response:
    return send(ctx, request, downloads.file(ctx, actor, name, ref, path))


@download_route(router, VERSION + "/archive.tar")
def get_archive(ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request) -> Response:
    """All files of the version."""
    return send(ctx, request, downloads.archive(ctx, actor, name, ref))


@router.get(VERSION + "/layout")
def get_layout(ctx: Ctx, actor: Caller, name: Name, ref: Ref, response: Response) -> Layout:
    """The version's files as runs of chunks."""
    version, layout = downloads.layout(ctx, actor, name, ref)
    response.headers.update(version_headers(version))
    return layout


@download_route(router, VERSION + "/chunks/{digest}")
def get_chunk(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, digest: Hex, request: Request
) -> Response:
    """One of the chunks in the version's layout."""
    return send(ctx, request, downloads.chunk(ctx, actor, name, ref, digest))
