from typing import Annotated

from fastapi import APIRouter, Query

from modelyard.api.dependencies import (
    VERSION,
    Caller,
    Ctx,
    Name,
    Ref,
    Window,
)
from modelyard.api.filters import SearchQuery
from modelyard.domain.paging import Page
from modelyard.domain.versions import Relative, Sharing, Version
from modelyard.services.versions import queries

router = APIRouter(tags=["Search"])


@router.get("/versions")
def search_versions(
    ctx: Ctx, actor: Caller, query: Annotated[SearchQuery, Query()]
) -> Page[Version]:
    """The versions that pass all the filters."""
    return queries.search_versions(ctx, actor, query.parse(), query.window)


@router.get(VERSION + "/parents")
def list_parents(ctx: Ctx, actor: Caller, name: Name, ref: Ref, window: Window) -> Page[Relative]:
    return queries.list_relatives(ctx, actor, name, ref, window, children=False)


@router.get(VERSION + "/children")
def list_children(ctx: Ctx, actor: Caller, name: Name, ref: Ref, window: Window) -> Page[Relative]:
    return queries.list_relatives(ctx, actor, name, ref, window, children=True)


@router.get(VERSION + "/sharing")
def list_sharing(ctx: Ctx, actor: Caller, name: Name, ref: Ref, window: Window) -> Page[Sharing]:
    """The versions that have tensors in common with this one, newest first."""
    return queries.list_sharing(ctx, actor, name, ref, window)
