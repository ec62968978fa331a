from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, Field, StringConstraints

from modelyard.api.dependencies import (
    Caller,
    Ctx,
    Strict,
    Text,
    UserName,
    Window,
    whole,
)
from modelyard.api.preconditions import Expected, tagged
from modelyard.domain.access import (
    Actor,
    Token,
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
    email: Email | None = Field(None, description="By which single sign-on first finds them.")
    subject: Annotated[Text, AfterValidator(lambda text: text or None)] | None = Field(
        None, description="The identity provider's `sub` for them."
    )


@router.get("/me")
async def get_me(actor: Caller) -> Actor:
    return actor


@router.get("/users")
def list_users(
    ctx: Ctx,
    actor: Caller,
    window: Window,
    search: Annotated[str, Query(description="Words in the name or the email.")] = "",
) -> Page[User]:
    return users.list_users(ctx, actor, window, search)


@router.get("/users/{user}")
def get_user(ctx: Ctx, actor: Caller, user: UserName, response: Response) -> User:
    return tagged(response, users.get_user(ctx, actor, user))


@router.put("/users/{user}")
def set_user(
    ctx: Ctx, actor: Caller, user: str, expected: Expected, body: UserIn | None = None
) -> User:
    """Make a user, or change the fields that are given.

    Giving another user who exists already an email or a subject takes `If-Match`.
    """
    changes = (body or UserIn()).model_dump(exclude_unset=True)
    return users.set_user(ctx, actor, user, changes, expected)


@router.delete("/users/{user}", status_code=204)
def remove_user(ctx: Ctx, actor: Caller, user: UserName, expected: Expected) -> None:
    users.remove_user(ctx, actor, user, expected)


@router.get("/users/{user}/dependents")
def list_user_dependents(ctx: Ctx, actor: Caller, user: UserName) -> Page[Token]:
    """The tokens that removing this user would revoke."""
    return whole(users.dependents(ctx, actor, user))
