"""What `huggingface_hub` asks of the server in HF_ENDPOINT.

A model is a repository, a version is a commit, an alias is a branch, and a label is a tag.
"""

from fastapi import APIRouter

from modelyard.api import problems
from modelyard.api.adapters.huggingface import commits, dialect, reading, refusals, repositories

router = APIRouter(include_in_schema=False, dependencies=[problems.speaking(dialect.translate)])
for each in (repositories, commits, reading, refusals):
    router.include_router(each.router)
