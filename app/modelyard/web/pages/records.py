"""What has happened: the audit log, and the trash."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import Caller, Ctx
from modelyard.api.filters import EventQuery, TrashQuery
from modelyard.domain.events import EventType
from modelyard.services.events import audit
from modelyard.services.versions import trash
from modelyard.web.address import filters
from modelyard.web.rendering import render

router = APIRouter()


@router.get("/trash")
def trash_page(ctx: Ctx, actor: Caller, request: Request) -> Response:
    query, mistakes, address = filters(request, TrashQuery)
    page = trash.list_trash(ctx, actor, query.parse(), query.window)
    return render(request, "trash", actor, page=page, mistakes=mistakes, address=address)


@router.get("/audit")
def audit_page(ctx: Ctx, actor: Caller, request: Request) -> Response:
    query, mistakes, address = filters(request, EventQuery)
    page = audit.list_events(ctx, actor, query.parse(), query.window)
    types = get_args(EventType)
    return render(
        request, "audit", actor, page=page, types=types, mistakes=mistakes, address=address
    )
