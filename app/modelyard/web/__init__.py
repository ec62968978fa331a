"""The pages. They read through the services; their forms make changes through the API."""

from fastapi import APIRouter, Depends

from modelyard.web import rendering
from modelyard.web.pages import assets, home, models, session, sign_in, teams, versions
from modelyard.web.rendering import missing

__all__ = ["missing", "router"]

router = APIRouter(include_in_schema=False, dependencies=[Depends(rendering.errors_as_pages)])
for pages in (assets, session, sign_in, home, models, versions, teams):
    router.include_router(pages.router)
