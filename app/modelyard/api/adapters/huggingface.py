"""What `huggingface_hub` asks of the server in HF_ENDPOINT."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from modelyard.api import problems
from modelyard.api.dependencies import Caller, Ctx, Name
from modelyard.api.sending import send
from modelyard.domain.names import LATEST, Ref, parse_ref
from modelyard.errors import InvalidRequest, ModelyardError, NotFound
from modelyard.services.versions import downloads, queries

_ERROR_CODES = {"version": "RevisionNotFound", "file": "EntryNotFound"}


def _dialect(error: ModelyardError) -> tuple[Mapping[str, str], Mapping[str, Any]]:
    headers = {}
    if isinstance(error, NotFound):
        headers["X-Error-Code"] = _ERROR_CODES.get(error.facts.get("missing", ""), "RepoNotFound")
    if commit := error.facts.get("version_id"):  # Lets the client remember that a file is absent.
        headers["X-Repo-Commit"] = commit
    return headers, {"error": error.detail}


router = APIRouter(include_in_schema=False, dependencies=[problems.speaking(_dialect)])

REPOSITORY = "/api/models/{namespace}/{name}"


def _ref(revision: str) -> Ref:
    try:
        return LATEST if revision == "main" else parse_ref(revision)
    except InvalidRequest as error:
        raise NotFound(error.detail, missing="version") from None


@router.get(REPOSITORY)
@router.get(REPOSITORY + "/revision/{revision:path}")
def hub_model(ctx: Ctx, actor: Caller, name: Name, revision: str = "main") -> dict[str, Any]:
    version = queries.get_version(ctx, actor, name, _ref(revision))
    siblings = [{"rfilename": file.path, "size": file.size} for file in version.files]
    return {"id": version.model, "sha": version.id, "private": True, "siblings": siblings}


@router.get(REPOSITORY + "/tree/{revision}")
@router.get(REPOSITORY + "/tree/{revision}/{folder:path}")
def hub_tree(
    ctx: Ctx, actor: Caller, name: Name, revision: str, folder: str = "", recursive: bool = False
) -> list[dict[str, Any]]:
    version = queries.get_version(ctx, actor, name, _ref(revision))
    entries = [
        {"type": "file", "path": path, "size": file.size, "oid": file.sha256}
        if file
        else {"type": "directory", "path": path, "size": 0, "oid": version.id}
        for path, file in version.listing(folder, recursive=recursive).items()
    ]
    if not entries:
        raise NotFound(f"{version.model}@{version.number} has no folder {folder!r}", missing="file")
    return entries


@router.api_route("/{namespace}/{name}/resolve/{revision}/{path:path}", methods=["GET", "HEAD"])
def hub_file(
    ctx: Ctx, actor: Caller, name: Name, revision: str, path: str, request: Request
) -> Response:
    download = downloads.file(ctx, actor, name, _ref(revision), path)
    commit = download.version.public_id
    if request.method == "HEAD" and revision != commit:
        # The client names the file in its cache after this answer, and then gets it, and resumes
        # it, from where the answer leads. So that must be a place that cannot move.
        pinned = f"{request.scope['root_path']}/{name}/resolve/{commit}/{quote(path)}"
        linked = {"X-Linked-ETag": f'"{download.etag}"', "X-Linked-Size": str(download.size)}
        response = Response(b"", 307, {"Location": pinned, "Cache-Control": "no-store", **linked})
    else:
        response = send(ctx, request, download)
    response.headers["X-Repo-Commit"] = commit
    return response
