"""The account, and repositories as wholes: lists, creation, branches and history."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from modelyard.api.adapters.huggingface import reading
from modelyard.api.adapters.huggingface.dialect import (
    REPOSITORY,
    link_next,
    parse_revision,
    timestamp,
    url,
)
from modelyard.api.dependencies import Caller, Ctx, Name, NamespaceName, Text
from modelyard.domain.access import Role
from modelyard.domain.names import ModelName, parse_new_ref
from modelyard.domain.paging import Window
from modelyard.domain.repositories import Order
from modelyard.domain.search import fold
from modelyard.errors import Conflict, Unsupported, sample
from modelyard.services.aliases import moves
from modelyard.services.push import publish
from modelyard.services.versions import queries, repositories

router = APIRouter()

_ROLES = {Role.READER: "read", Role.WRITER: "write", Role.MAINTAINER: "admin"}
# Modelyard counts no downloads or likes, so by those all models tie, and go by name.
_ORDERS: dict[str | None, Order] = {"lastModified": "changed", "createdAt": "created"}


@router.get("/api/whoami-v2")
async def hub_account(actor: Caller) -> dict[str, Any]:
    writes = actor.at_most != Role.READER
    token = {"displayName": f"modelyard-{actor.name}", "role": "write" if writes else "read"}
    return {
        "type": "user",
        "name": actor.name,
        "fullname": actor.name,
        "orgs": [
            {"type": "org", "name": name, "fullname": name, "roleInOrg": _ROLES[role]}
            for name, role in actor.memberships.items()
            if actor.reaches(name)
        ],
        "auth": {"type": "access_token", "accessToken": token},
    }


@router.get(REPOSITORY + "/auth-check")
def hub_may_read(ctx: Ctx, actor: Caller, name: Name) -> None:
    queries.get_model(ctx, actor, name)


@router.get(REPOSITORY + "/auth-check/write")
def hub_may_write(ctx: Ctx, actor: Caller, name: Name) -> None:
    queries.get_model(ctx, actor, name)
    publish.require_writer(ctx, actor, name)


class ListQuery(BaseModel):
    model_config = ConfigDict(extra="allow")

    author: NamespaceName | None = None
    search: Text = ""
    filter: list[str] = []
    pipeline_tag: str | None = None
    sort: str | None = None
    limit: int = Field(100, ge=0)
    cursor: str | None = None
    full: bool = False
    cardData: bool = False
    config: bool = False
    expand: list[str] = []


@router.get("/api/models")
def hub_models(
    ctx: Ctx,
    actor: Caller,
    query: Annotated[ListQuery, Query()],
    request: Request,
    response: Response,
) -> list[dict[str, Any]]:
    if query.model_extra:
        raise Unsupported(f"Modelyard cannot list models by {sample(list(query.model_extra))}")
    wanted = {fold(tag) for tag in (*query.filter, query.pipeline_tag) if tag}
    window = Window(100 if wanted else min(max(query.limit, 1), 100), query.cursor)
    words, order = fold(query.search).split()[:20], _ORDERS.get(query.sort, "name")
    page = repositories.list_latest(ctx, actor, query.author, words, order, window)
    link_next(request, response, "api/models", page)
    listed = []
    for version in page.items:  # The client goes on past a page that the filter left empty.
        entry = reading.summary(version)
        if wanted <= set(map(fold, entry["tags"])):
            if query.cardData or "cardData" in query.expand:
                entry["cardData"] = reading.card_data(ctx, actor, version)
            if query.full or "siblings" in query.expand:
                entry["siblings"] = [{"rfilename": file.path} for file in version.files]
            listed.append(entry)
    return listed


class RepositoryIn(BaseModel):
    name: str
    organization: str | None = None
    type: str | None = None
    private: bool | None = None
    visibility: str | None = None


@router.post("/api/repos/create")
def hub_create(ctx: Ctx, actor: Caller, body: RepositoryIn, request: Request) -> dict[str, str]:
    if body.type not in (None, "model"):
        raise Unsupported(f"Modelyard keeps models, and no {body.type[:20]}s")
    namespace = body.organization or repositories.choose_namespace(ctx, actor, body.name)
    name = ModelName.of(namespace, body.name)
    private = bool(body.private) or body.visibility not in (None, "public")
    if not repositories.create(ctx, actor, name, private=private):
        raise Conflict(f"{name} exists already", url=url(request, str(name)))
    return {"url": url(request, str(name))}


@router.get(REPOSITORY + "/refs")
def hub_refs(ctx: Ctx, actor: Caller, name: Name) -> dict[str, Any]:
    def entries(kind: str, commits: dict[str, str]) -> list[dict[str, str]]:
        return [
            {"name": ref, "ref": f"refs/{kind}/{ref}", "targetCommit": commit}
            for ref, commit in commits.items()
        ]

    found = repositories.refs(ctx, actor, name)
    named = {"branches": entries("heads", found.branches), "tags": entries("tags", found.labels)}
    return {**named, "converts": [], "pullRequests": []}


@router.get(REPOSITORY + "/commits/{revision:path}")
def hub_log(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    revision: str,
    request: Request,
    response: Response,
    cursor: str | None = None,
) -> list[dict[str, Any]]:
    page = repositories.log(ctx, actor, name, parse_revision(revision), Window(cursor=cursor))
    if page.items:  # The next page goes on from a version, wherever the revision has moved.
        link_next(request, response, f"api/models/{name}/commits/{page.items[0].public_id}", page)
    return [
        {
            "id": each.public_id,
            "title": each.description.partition("\n")[0] or f"Version {each.number}",
            "message": each.description.partition("\n")[2].strip(),
            "authors": [{"user": each.created_by}],
            "date": timestamp(each.created_at),
        }
        for each in page.items
    ]


class BranchIn(BaseModel):
    startingPoint: str = "main"


@router.post(REPOSITORY + "/branch/{branch:path}")
def hub_create_branch(ctx: Ctx, actor: Caller, name: Name, branch: str, body: BranchIn) -> None:
    publish.require_writer(ctx, actor, name)
    model = queries.get_model(ctx, actor, name)
    if branch == "main" or parse_new_ref("alias", branch) in model.aliases:
        raise Conflict(f"{name} has the branch {branch!r} already")
    if model.latest is not None:  # Otherwise the first commit to the branch sets it.
        request = moves.Request(parse_new_ref("alias", branch), expected=None)
        start = repositories.resolve(ctx, actor, name, parse_revision(body.startingPoint))
        moves.promote(ctx, actor, name, start, request)


@router.delete(REPOSITORY + "/branch/{branch:path}")
def hub_delete_branch(ctx: Ctx, actor: Caller, name: Name, branch: str) -> None:
    moves.remove(ctx, actor, name, moves.Request(parse_new_ref("alias", branch)))
