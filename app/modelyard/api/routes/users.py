from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, StringConstraints

from modelyard.api.dependencies import (
    Caller,
    Ctx,
    Strict,
    UserName,
    Window,
)
from modelyard.domain.access import (
    Actor,
    User,
    UserKind,
)
from modelyard.domain.paging import Page
from modelyard.services.access import users

router = APIRouter(tags=["Access"])


Email = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True,
        to_lower=True,
        max_length=254,
        pattern=r"^\s*[^@\s\x00]+@[^@\s\x00]+\s*$",
    ),
]


class UserIn(Strict):
    kind: UserKind = "person"
    admin: bool = False
    email: Email | None = Field(None, description="By which single sign-on knows them.")


@router.get("/me")
async def get_me(actor: Caller) -> Actor:
    return actor


@router.get("/users")
def list_users(ctx: Ctx, actor: Caller, window: Window) -> Page[User]:
    return users.list_users(ctx, actor, window)


@router.put("/users/{user}")
def set_user(ctx: Ctx, actor: Caller, user: UserName, body: UserIn | None = None) -> User:
    """Make a user, or change the fields that are given."""
    return users.set_user(ctx, actor, user, (body or UserIn()).model_dump(exclude_unset=True))


@router.delete("/users/{user}", status_code=204)
def remove_user(ctx: Ctx, actor: Caller, user: UserName) -> None:
    users.remove_user(ctx, actor, user)
