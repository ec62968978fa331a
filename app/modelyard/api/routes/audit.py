from typing import Annotated

from fastapi import APIRouter, Query

from modelyard.api.dependencies import (
    Caller,
    Ctx,
)
from modelyard.api.filters import EventQuery
from modelyard.domain.events import Event
from modelyard.domain.paging import Page
from modelyard.services.events import audit

router = APIRouter(tags=["Events and webhooks"])


@router.get("/events")
def list_events(ctx: Ctx, actor: Caller, query: Annotated[EventQuery, Query()]) -> Page[Event]:
    """The audit log, newest first."""
    return audit.list_events(ctx, actor, query.parse(), query.window)
