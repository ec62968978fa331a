"""The pages. They read through the services; their forms make changes through the API."""

from fastapi import APIRouter, Depends

from modelyard.web import rendering
from modelyard.web.pages import assets, home, models, sign_in, teams, versions

router = APIRouter(include_in_schema=False, dependencies=[Depends(rendering.errors_as_pages)])
for pages in (assets, sign_in, home, models, versions, teams):
    router.include_router(pages.router)
