"""A commit, in the client's three steps: ask how to send each file, send the large ones, commit."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from modelyard.api import receiving
from modelyard.api.adapters.huggingface.body import INLINE_BYTES, CommitBody, Sha256
from modelyard.api.adapters.huggingface.dialect import REPOSITORY, url, warn
from modelyard.api.dependencies import Caller, Ctx, Hex, Name
from modelyard.api.threads import look_up, run_admitted
from modelyard.domain import gitignore
from modelyard.domain.names import LATEST, parse_new_ref
from modelyard.domain.options import PushOptions
from modelyard.domain.paths import is_skipped, parse_path
from modelyard.domain.repositories import PART_SIZE, Blob
from modelyard.errors import Unsupported, sample
from modelyard.services.push import commits, lfs
from modelyard.services.push.publish import Push
from modelyard.services.push.spool import HELD_BYTES, Spool, check_size

router = APIRouter()

COMMIT_BYTES = 2 * HELD_BYTES + 2 * PART_SIZE  # Two spools, and a line or the pieces being read.
NO_XET = "/api/modelyard-has-no-xet/set-HF_HUB_DISABLE_XET=1"


def _admitted(ctx: Ctx, actor: Caller, name: Name, revision: str, create_pr: bool = False) -> Push:
    if create_pr or revision.startswith("refs/pr/"):
        raise Unsupported("Modelyard has no pull requests; commit to a branch, which is an alias")
    branch = revision.removeprefix("refs/heads/")
    alias = None if branch in ("main", LATEST) else parse_new_ref("branch", branch)
    push = Push(actor, name, PushOptions(alias=alias))
    commits.admit(ctx, push)
    return push


Admitted = Annotated[Push, Depends(_admitted)]


@router.post("/api/validate-yaml")
async def hub_validate_card() -> dict[str, list[str]]:
    """Asked before each commit with a card, at times without a token. The commit reads the card."""
    return {"errors": [], "warnings": []}


class Candidate(BaseModel):
    path: str
    size: int = Field(ge=0)


class PreuploadIn(BaseModel):
    files: list[Candidate] = Field(max_length=1000, fail_fast=True)
    gitIgnore: str = ""


@router.post(REPOSITORY + "/preupload/{revision:path}")
def hub_preupload(
    ctx: Ctx, push: Admitted, body: PreuploadIn, response: Response
) -> dict[str, Any]:
    """No file is said to be unchanged: that could be untrue by the time of the commit."""
    paths = [file.path for file in body.files]
    hidden = [path for path in paths if any(map(is_skipped, parse_path(path).split("/")))]
    if hidden:
        warn(response, f"Modelyard leaves out hidden files and litter: {sample(hidden)}")
    ignored = gitignore.ignored(body.gitIgnore, paths).union(hidden)
    check_size(ctx, sum(file.size for file in body.files if file.path not in ignored))
    room, answers = INLINE_BYTES, []
    for file in sorted(body.files, key=lambda file: file.size):
        room -= 0 if file.path in ignored else file.size
        mode = "regular" if room >= 0 else "lfs"
        answers.append(
            {"path": file.path, "uploadMode": mode, "shouldIgnore": file.path in ignored}
        )
    return {"files": answers}


@router.get(REPOSITORY + "/xet-write-token/{revision:path}")
async def hub_xet_token(request: Request) -> Response:
    """Of a refusal, the Xet library shows only the address, so that has to say what to do."""
    return RedirectResponse(request.scope["root_path"] + NO_XET)


@router.get(NO_XET)
async def hub_no_xet() -> None:
    raise Unsupported("Modelyard takes large files by Git LFS, not Xet: set HF_HUB_DISABLE_XET=1")


class BatchObject(BaseModel):
    oid: Sha256
    size: int = Field(gt=0)


class BatchIn(BaseModel):
    operation: Literal["upload"]
    objects: list[BatchObject] = Field(max_length=1000, fail_fast=True)


@router.post("/{namespace}/{name}.git/info/lfs/objects/batch")
def hub_batch(ctx: Ctx, actor: Caller, name: Name, body: BatchIn, request: Request) -> Any:
    blobs = dict.fromkeys(Blob(each.oid, each.size) for each in body.objects)
    wanted, answers = lfs.announce(ctx, actor, name, blobs), []
    for blob in blobs:
        answer: dict[str, Any] = {"oid": blob.sha256, "size": blob.size}
        if target := wanted.get(blob):
            href = url(request, f"api/lfs/{target.id}")
            parts = {str(number): f"{href}/{number}" for number in target.parts}
            header = {"chunk_size": str(PART_SIZE), **parts}
            answer["actions"] = {"upload": {"href": href, "header": header}}
        answers.append(answer)
    return {"transfer": "multipart", "objects": answers}


@router.put("/api/lfs/{upload}/{number}")
async def hub_part(
    ctx: Ctx, upload: Hex, number: Annotated[int, Path(ge=1)], request: Request
) -> Response:
    target, model = await look_up(ctx, lfs.admit_part, ctx, upload, number)
    # No user is known, so the namespace has the share of one.
    async with ctx.memory.clients.claim(f"{model.namespace}/", target.part_size(number)):
        pieces = await receiving.read_whole(request, PART_SIZE)
        await run_admitted(lfs.put_part, ctx, target, number, pieces)
    return Response(headers={"ETag": f'"{number}"'})


@router.post("/api/lfs/{upload}")
def hub_parts_sent(ctx: Ctx, upload: Hex) -> None:
    lfs.complete(ctx, upload)


@router.post(REPOSITORY + "/commit/{revision:path}")
async def hub_commit(
    ctx: Ctx, push: Admitted, request: Request, response: Response
) -> dict[str, Any]:
    # The client does not repeat a commit, so it waits for its turn however long that takes.
    async with ctx.memory.clients.claim(push.actor.name, COMMIT_BYTES, patient=True):
        with Spool(ctx) as spool:
            body = CommitBody(ctx, spool)
            await body.receive(request)
            made = await run_admitted(lambda: commits.commit(ctx, push, body.change, body.sent()))
    if made.version is None:
        warn(
            response,
            f"{push.model} has no model yet, so this commit is not a version. Its files wait "
            f"{commits.WAITING_TIME.days} days for a commit with the model.",
        )
    elif made.version.warnings:
        warn(response, f"{push.model}@{made.version.number}: {'; '.join(made.version.warnings)}")
    return {"commitOid": made.id, "commitUrl": url(request, f"{push.model}/commit/{made.id}")}
