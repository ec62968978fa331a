"""One revision of a repository: its card, its tree and its files."""

import hashlib
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse

from modelyard.api.adapters.huggingface.dialect import REPOSITORY, parse_revision, timestamp, url
from modelyard.api.dependencies import Caller, Ctx, Hex, Name
from modelyard.api.sending import send
from modelyard.domain.access import Actor
from modelyard.domain.names import ModelName
from modelyard.domain.repositories import Snapshot
from modelyard.domain.versions import FileInfo, Version, listing
from modelyard.errors import InvalidModel, NotFound
from modelyard.formats.folders.cards import front_matter
from modelyard.runtime.context import Context
from modelyard.services.versions import downloads, pinning, repositories

router = APIRouter()

_CARD_BYTES = 1 << 20
# The client can fail on these keys, and one odd card must not keep a version from downloading.
_UNSAFE = ("model-index", "eval_results", "ignore_metadata_errors", "self")


def summary(version: Version) -> dict[str, Any]:
    """What the catalog knows of a version, in the Hub's words."""
    card, library = version.card, version.details.get("library")
    task = card and card.task
    tags = [library, version.format, task]
    if card:
        tags += [*card.tags, *(f"base_model:{base}" for base in card.base_models)]
        tags.append(card.license and f"license:{card.license}")
    return {
        "id": version.model,
        "author": version.model.partition("/")[0],
        "sha": version.id,
        "private": True,
        "lastModified": timestamp(version.created_at),
        "pipeline_tag": task,
        "library_name": library,
        "tags": list(dict.fromkeys(filter(None, tags))),
    }


def card_data(ctx: Context, actor: Actor, version: Version) -> dict[str, Any] | None:
    """The card's whole front matter, of which the catalog keeps only a part."""
    if version.card and version.card.path:
        name = ModelName.parse(version.model)
        card = downloads.file(ctx, actor, name, version.number, version.card.path)
        start = b"".join(downloads.read(ctx, card, 0, min(card.size, _CARD_BYTES)))
        with suppress(InvalidModel):
            return {key: each for key, each in front_matter(start).items() if key not in _UNSAFE}
    return None


@router.get(REPOSITORY)
@router.get(REPOSITORY + "/revision/{revision:path}")
def hub_model(ctx: Ctx, actor: Caller, name: Name, revision: str = "main") -> dict[str, Any]:
    snapshot = repositories.snapshot(ctx, actor, name, parse_revision(revision))
    found = {"id": str(name), "sha": snapshot.id, "private": True}
    if version := snapshot.version:
        found = summary(version) | {"cardData": card_data(ctx, actor, version)}
    return found | {"siblings": list(map(_sibling, snapshot.files))}


def _pointer(file: FileInfo) -> tuple[str, dict[str, Any]]:
    """Git's id for the file's LFS pointer, and what the pointer says.

    Every file is given as an LFS file, since only of those does the client take the SHA-256.
    """
    text = (
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{file.sha256}\nsize {file.size}\n"
    )
    oid = hashlib.sha1(f"blob {len(text)}\0{text}".encode(), usedforsecurity=False).hexdigest()
    return oid, dict.fromkeys(("oid", "sha256"), file.sha256) | {
        "size": file.size,
        "pointerSize": len(text),
    }


def _sibling(file: FileInfo) -> dict[str, Any]:
    oid, lfs = _pointer(file)
    return {"rfilename": file.path, "size": file.size, "blobId": oid, "lfs": lfs}


def _entry(snapshot: Snapshot, path: str, file: FileInfo | None) -> dict[str, Any]:
    if file is None:
        return {"type": "directory", "path": path, "size": 0, "oid": snapshot.id}
    oid, lfs = _pointer(file)
    return {"type": "file", "path": path, "size": file.size, "oid": oid, "lfs": lfs}


@router.get(REPOSITORY + "/tree/{revision}")
@router.get(REPOSITORY + "/tree/{revision}/{folder:path}")
def hub_tree(
    ctx: Ctx, actor: Caller, name: Name, revision: str, folder: str = "", recursive: bool = False
) -> list[dict[str, Any]]:
    snapshot = repositories.snapshot(ctx, actor, name, parse_revision(revision))
    found = listing(snapshot.files, folder, recursive=recursive)
    if folder and not found:
        raise NotFound(f"{name}@{revision} has no folder {folder!r}", missing="file")
    return [_entry(snapshot, *each) for each in found.items()]


@router.post(REPOSITORY + "/paths-info/{revision:path}")
def hub_paths(
    ctx: Ctx, actor: Caller, name: Name, revision: str, paths: Annotated[list[str], Form()]
) -> list[dict[str, Any]]:
    snapshot = repositories.snapshot(ctx, actor, name, parse_revision(revision))
    found = listing(snapshot.files, "", recursive=True)
    wanted = dict.fromkeys(path.strip("/") for path in paths)
    return [_entry(snapshot, path, found[path]) for path in wanted if path in found]


@router.api_route("/{namespace}/{name}/resolve/{revision}/{path:path}", methods=["GET", "HEAD"])
def hub_file(
    ctx: Ctx, actor: Caller, name: Name, revision: str, path: str, request: Request
) -> Response:
    ref = parse_revision(revision)
    try:
        download = downloads.file(
            ctx, actor, name, repositories.resolve(ctx, actor, name, ref), path
        )
    except NotFound:
        if (waiting := repositories.waiting_file(ctx, actor, name, ref, path)) is None:
            raise
        commit, file = waiting
        if request.method == "HEAD" and revision != commit:
            return _pin(request, name, commit, path, file.info.sha256, file.info.size)
        headers = {
            "X-Repo-Commit": commit,
            "ETag": f'"{file.info.sha256}"',
            "Content-Length": str(file.info.size),
            "Content-Disposition": "attachment",
            "X-Content-Type-Options": "nosniff",
        }
        body = repositories.read(ctx, name, file) if request.method == "GET" else ()
        return StreamingResponse(body, 200, headers, "application/octet-stream")

    commit = download.version.public_id
    if request.method == "HEAD" and revision != commit:
        return _pin(request, name, commit, path, download.etag, download.size)
    movable = "range" in request.headers and pinning.can_move(ctx, download.version, ref)
    pinned = url(request, _pinned_path(name, commit, path)) if movable else None
    response = send(ctx, request, download, pinned)
    response.headers["X-Repo-Commit"] = commit
    return response


def _pinned_path(name: ModelName, commit: str, path: str) -> str:
    return f"{name}/resolve/{commit}/{quote(path)}"


def _pin(
    request: Request, name: ModelName, commit: str, path: str, etag: str, size: int
) -> Response:
    """The client names a file in its cache after the answer to its HEAD.

    It then gets the file, and resumes it, from where that answer leads, so that must not move.
    """
    headers = {
        "Location": f"{request.scope['root_path']}/{_pinned_path(name, commit, path)}",
        "Cache-Control": "no-store",
        "X-Repo-Commit": commit,
        "X-Linked-ETag": f'"{etag}"',
        "X-Linked-Size": str(size),
    }
    return Response(b"", 307, headers)


@router.get("/{namespace}/{name}/commit/{commit}")
async def hub_commit_page(name: Name, commit: Hex, request: Request) -> Response:
    """The address that the client prints after a push."""
    return RedirectResponse(f"{request.scope['root_path']}/models/{name}/versions/{commit}")
