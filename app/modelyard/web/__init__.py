"""The pages. They read through the services; their forms make changes through the API."""

from fastapi import APIRouter, Depends

from modelyard.web.pages import (
    assets,
    compare,
    home,
    inside,
    models,
    promote,
    records,
    session,
    sign_in,
    teams,
    versions,
)
from modelyard.web.rendering import errors_as_pages, missing

__all__ = ["missing", "router"]

router = APIRouter(include_in_schema=False, dependencies=[Depends(errors_as_pages)])
for pages in (
    *(assets, session, sign_in, home, teams, records),
    *(models, promote, compare, versions, inside),
):
    router.include_router(pages.router)
